"""Tells people what runs find. It sits on Dagster's side of a pass, so it works on every engine."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

import dagster as dg

from novapay_assets.defs import jobs, specs
from novapay_assets.defs.resources import HomeResource
from novapay_assets.lake.failures import explain
from novapay_assets.lake.findings import Finding
from novapay_assets.notifications.hooks import notifier_of
from novapay_assets.notifications.receivers import anyone_listens
from novapay_assets.pipeline.work import find_work

if TYPE_CHECKING:
    from novapay_assets.notifications.faults import Work
    from novapay_assets.notifications.notifier import Notifier


def finding_of(check: dg.AssetCheckResult | dg.AssetCheckEvaluation) -> Finding:
    figures: dict[str, Any] = {name: entry.value for name, entry in check.metadata.items()}
    table = figures.pop("offenders", None)
    return Finding(
        passed=check.passed,
        summary=check.description or "",
        severity="error" if check.severity == dg.AssetCheckSeverity.ERROR else "warn",
        offenders=[str(row.data["offender"]) for row in table.records] if table else [],
        remedy=figures.pop("next", ""),
        figures=figures,
    )


_Compute = Callable[[dg.AssetExecutionContext, HomeResource], Iterator[Any]]


def notified(compute: _Compute) -> _Compute:
    """For the function of an op of assets: tells its alerts, its checks and its failure."""

    @wraps(compute)
    def watched(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[Any]:
        results = compute(context, novapay)
        yield from _watch(context, notifier_of(novapay.path), results) if anyone_listens() else results

    return watched


def _watch(context: dg.AssetExecutionContext, notifier: "Notifier", results: Iterator[Any]) -> Iterator[Any]:
    assets = {key.to_user_string() for key in context.selected_asset_keys}
    work: Work = (
        "publication" if specs.MARTS.key in context.selected_asset_keys else "pass" if assets else "checks"
    )
    news_is_due, told = work == "pass", set()
    with notifier.working(work):
        if work == "pass":
            # What a pass that was killed left untold; or, the first time, where history ends.
            notifier.tell_news()
        elif work == "publication":
            notifier.record_digests()
        try:
            for result in results:
                # A pass reports nothing until its scores are committed.
                if news_is_due:
                    notifier.tell_news()
                    news_is_due = False
                if isinstance(result, dg.AssetCheckResult) and result.check_name:
                    notifier.tell_finding(result.check_name, finding_of(result))
                    told |= set() if result.passed else {result.description}
                yield result
        except Exception as error:
            if news_is_due:
                notifier.tell_news()
            cause = error.description if isinstance(error, dg.Failure) else explain(error)
            if cause not in told:
                notifier.tell_failure(work, cause or "")
            raise
        # A selection that stops short of the scores shows little.
        if work != "pass" or "risk_scores" in assets:
            notifier.tell_success(work)


def _failed_unseen(instance: dg.DagsterInstance) -> str | None:
    """Why the last run failed, if that was before its first step, where nothing watches it."""
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    for run in instance.get_runs(dg.RunsFilter(tags=jobs.TAGS, statuses=ended), limit=1):
        if run.is_failure and not instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_START):
            events = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_FAILURE)
            said = " ".join(cast(dg.DagsterEvent, event.dagster_event).message or "" for event in events)
            return f"The last run failed before its first step. {said}"
    return None


@dg.sensor(
    minimum_interval_seconds=30,
    default_status=dg.DefaultSensorStatus.RUNNING if anyone_listens() else dg.DefaultSensorStatus.STOPPED,
)
def notifications(context: dg.SensorEvaluationContext, novapay: HomeResource) -> dg.SkipReason:
    """Sends again what a receiver did not take, and tells what no run can: a kill, or that none can start."""
    if not anyone_listens():
        return dg.SkipReason("NOVAPAY_NOTIFY is not set.")
    notifier = notifier_of(novapay.path)
    notifier.tell_kills()
    if not notifier.is_busy():
        try:
            find_work(novapay.open())
            cause = _failed_unseen(context.instance)
        except Exception as error:
            cause = explain(error)
        if cause:
            notifier.tell_failure("watch", cause)
        else:
            notifier.tell_success("watch")
    notifier.retry()
    return dg.SkipReason(notifier.trouble() or "Every notification has been delivered.")
