"""Tells people what runs find. It sits on Dagster's side of a pass, so it works on every engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import dagster as dg

from novapay_assets.defs.liveness import TAGS
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.sensors import backoff
from novapay_assets.lake.failures import explain
from novapay_assets.lake.findings import Finding
from novapay_assets.notifications.hooks import notifier_of
from novapay_assets.notifications.receivers import Activity, anyone_listens
from novapay_assets.pipeline.work import booking_can_go_on


def tell_news(novapay: HomeResource) -> None:
    """The alerts and the refused files that nobody has been told of."""
    if anyone_listens():
        notifier_of(novapay.path).tell_news()


def tell_finding(novapay: HomeResource, check: str, finding: Finding) -> None:
    if anyone_listens():
        if not finding.passed:
            # A refusal is told as news, with its remedy. Its check then has nothing to add.
            tell_news(novapay)
        notifier_of(novapay.path).tell_finding(check, finding)
        tell_success(novapay, "checks", check)


def tell_success(novapay: HomeResource, activity: Activity, check: str = "") -> None:
    if anyone_listens():
        notifier_of(novapay.path).tell_success(activity, check)


def record_digests(novapay: HomeResource) -> None:
    if anyone_listens():
        notifier_of(novapay.path).record_digests()


@contextmanager
def telling_failure(novapay: HomeResource, activity: Activity, check: str = "") -> Iterator[None]:
    if not anyone_listens():
        yield
        return
    notifier = notifier_of(novapay.path)
    with notifier.working(activity):
        try:
            yield
        except Exception as error:
            # Earlier batches may have been scored before the failure.
            notifier.tell_news()
            cause = error.description if isinstance(error, dg.Failure) else explain(error)
            notifier.tell_failure(activity, cause or "", check)
            raise


def _failed_unseen(instance: dg.DagsterInstance) -> str | None:
    """Why the last run failed, if that was before its first step, where nothing watches it."""
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    for run in instance.get_runs(dg.RunsFilter(tags=TAGS, statuses=ended), limit=1):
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
    signs = backoff.signs(context.instance, novapay, with_landing=False)
    if not (notifier.is_busy() or backoff.still_idle(context.cursor, signs)):
        can_book, _ = booking_can_go_on(novapay.open)
        cause = _failed_unseen(context.instance) if can_book.passed else can_book.summary
        if cause:
            notifier.tell_failure("watch", cause)
        else:
            notifier.tell_success("watch")
            if signs:
                context.update_cursor(backoff.cursor(signs, "the lake can be read"))
    notifier.retry()
    return dg.SkipReason(notifier.trouble() or "Every notification has been delivered.")
