"""The sensor that retries notifications, and notifies the failures that no run can."""

from typing import cast

import dagster as dg

from novapay_assets.defs.liveness import TAGS
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.sensors import backoff
from novapay_assets.notifications.hooks import notifier_of
from novapay_assets.notifications.receivers import has_receivers
from novapay_assets.pipeline.checks.booking import check_home_and_find_work


def _failure_before_first_step(instance: dg.DagsterInstance) -> str | None:
    """Returns why the last run failed, if it failed before its first step and so could notify nobody."""
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    for run in instance.get_runs(dg.RunsFilter(tags=TAGS, statuses=ended), limit=1):
        if run.is_failure and not instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_START):
            events = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_FAILURE)
            said = " ".join(cast(dg.DagsterEvent, event.dagster_event).message or "" for event in events)
            return f"The last run failed before its first step. {said}"
    return None


@dg.sensor(
    description="Retries notifications that a receiver did not accept. Notifies a run that was killed, "
    "and that no pass can start.",
    minimum_interval_seconds=30,
    default_status=dg.DefaultSensorStatus.RUNNING if has_receivers() else dg.DefaultSensorStatus.STOPPED,
)
def notifications(context: dg.SensorEvaluationContext, novapay: HomeResource) -> dg.SkipReason:
    if not has_receivers():
        return dg.SkipReason("Neither NOVAPAY_NOTIFY nor NOVAPAY_WEBHOOK_URL is set.")
    notifier = notifier_of(novapay.path)
    notifier.notify_killed_runs()
    state = backoff.state_hash(context.instance, novapay, with_landing=False)
    if not (notifier.is_busy() or backoff.still_idle(context.cursor, state)):
        can_book, _ = check_home_and_find_work(novapay.open)
        cause = _failure_before_first_step(context.instance) if can_book.passed else can_book.summary
        if cause:
            notifier.notify_failure("watch", cause)
        else:
            notifier.notify_success("watch")
            if state:
                context.update_cursor(backoff.cursor(state, "the lake can be read"))
    notifier.retry()
    return dg.SkipReason(notifier.undelivered() or "Every notification has been delivered.")
