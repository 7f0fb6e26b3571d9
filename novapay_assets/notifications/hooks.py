"""What people are told, and when. Nothing here starts an engine, or loads unless someone listens."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from novapay_assets.lake.failures import explain
from novapay_assets.notifications.receivers import anyone_listens
from novapay_assets.settings import Home

if TYPE_CHECKING:
    from novapay_assets.notifications.notifier import Notifier

log = logging.getLogger(__name__)


def notifier_of(home: str | Path | None) -> "Notifier":
    from novapay_assets.notifications.notifier import Notifier

    return Notifier(Home.locate(home))


def flush(home: str | Path | None) -> None:
    """For a process that is about to end: gives its messages a moment to leave, and says if they did not."""
    if anyone_listens() and (trouble := notifier_of(home).finish()):
        log.warning(trouble)


@contextmanager
def telling_failure() -> Iterator[None]:
    """For what a command does before its run: under cron, nobody reads its errors."""
    try:
        yield
    except Exception as error:
        if anyone_listens():
            notifier_of(None).tell_failure("pass", explain(error))
            flush(None)
        raise
