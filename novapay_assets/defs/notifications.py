"""Notifies people of what runs find. It runs on Dagster's side of a pass, so it works on every engine."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from novapay_assets.checks.declaration import Check
from novapay_assets.checks.findings import Finding
from novapay_assets.defs.resources import HomeResource
from novapay_assets.lake.failures import explain
from novapay_assets.notifications.hooks import notifier_of
from novapay_assets.notifications.receivers import Activity, has_receivers


def notify_new_batches(novapay: HomeResource) -> None:
    """Notifies the alerts and the refused files that have not been notified yet."""
    if has_receivers():
        notifier_of(novapay.path).notify_new_batches()


def notify_finding(novapay: HomeResource, check: Check, finding: Finding) -> None:
    if has_receivers():
        if not finding.passed:
            # Refused files are notified first, with their causes, and their check then adds no message.
            notify_new_batches(novapay)
        notifier_of(novapay.path).notify_finding(check, finding)
        notify_success(novapay, "checks", check.name)


def notify_success(novapay: HomeResource, activity: Activity, check: str = "") -> None:
    if has_receivers():
        notifier_of(novapay.path).notify_success(activity, check)


def record_digests(novapay: HomeResource) -> None:
    if has_receivers():
        notifier_of(novapay.path).record_digests()


@contextmanager
def notifying_failure(novapay: HomeResource, activity: Activity, check: str = "") -> Iterator[None]:
    if not has_receivers():
        yield
        return
    notifier = notifier_of(novapay.path)
    with notifier.working(activity):
        try:
            yield
        except Exception as error:
            # Earlier batches may have been scored before the failure.
            notifier.notify_new_batches()
            cause = error.description if isinstance(error, dg.Failure) else explain(error)
            notifier.notify_failure(activity, cause or "", check)
            raise
