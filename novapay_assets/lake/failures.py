"""Turns any exception into a short message for the user."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from novapay_assets.errors import NovapayError

log = logging.getLogger(__name__)


def explain(error: BaseException) -> str:
    """Returns one paragraph, without a stack trace, that says what failed and what to do."""
    if isinstance(error, NovapayError):
        return str(error)
    from novapay_assets.lake.delta.damage import system_cause

    # An exception from an executor's Python worker arrives as text, at the end of its traceback.
    raised = re.findall(r"^([\w.]+(?:Error|Exception)): (.+)", str(error), re.MULTILINE)
    kind, message = raised[-1] if raised and "Python worker" in str(error) else ("", "")
    if kind.startswith("novapay_assets."):
        return message
    # An engine's message ends in a stack trace, and may contain colour codes.
    text = re.split(r"\n\s*(?:JVM stacktrace|Traceback|at )", re.sub(r"\x1b\[[\d;]*m", "", str(error)))[0]
    detail = " ".join((f"{kind}: {message}" if kind else text).split())[:600] or type(error).__name__
    if cause := system_cause(error):
        return f"{cause}, and run again: nothing committed was lost. ({detail})"
    return (
        f"{type(error).__name__}: {detail}. Nothing committed was lost. NOVAPAY_DEBUG=1 shows the traceback."
    )


@contextmanager
def logging_upkeep_failure() -> Iterator[None]:
    """Logs an error in upkeep instead of raising it, because the work that follows must not wait."""
    try:
        yield
    except Exception as error:
        log.warning("Upkeep failed, and the next pass will try again. %s", explain(error))
