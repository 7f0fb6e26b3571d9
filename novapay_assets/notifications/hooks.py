"""The entry points to notifications. They import the notifier only if a receiver is configured."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from novapay_assets.lake.failures import explain
from novapay_assets.notifications.receivers import has_receivers
from novapay_assets.settings import Home

if TYPE_CHECKING:
    from novapay_assets.notifications.notifier import Notifier

log = logging.getLogger(__name__)


def notifier_of(home: str | Path | None) -> "Notifier":
    from novapay_assets.notifications.notifier import Notifier

    return Notifier(Home.locate(home))


def flush(home: str | Path | None) -> None:
    """Gives queued messages a moment to be sent before the process ends, and warns if they were not."""
    if has_receivers() and (undelivered := notifier_of(home).finish()):
        log.warning(undelivered)


@contextmanager
def notifying_failure() -> Iterator[None]:
    """Notifies an error that a command meets before its run starts. Under cron, nobody reads its output."""
    try:
        yield
    except Exception as error:
        if has_receivers():
            notifier_of(None).notify_failure("pass", explain(error))
            flush(None)
        raise
