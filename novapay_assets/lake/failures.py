"""Any failure, as a message for a person."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from novapay_assets.errors import NovapayError

log = logging.getLogger(__name__)


def explain(error: BaseException) -> str:
    if isinstance(error, NovapayError):
        return str(error)
    from novapay_assets.lake.delta.damage import system_cause

    # What an executor's Python raised comes as text, after its stack.
    raised = re.findall(r"^([\w.]+(?:Error|Exception)): (.+)", str(error), re.MULTILINE)
    kind, message = raised[-1] if raised and "Python worker" in str(error) else ("", "")
    if kind.startswith("novapay_assets."):
        return message
    # An engine's words end in a stack, and may be in colour.
    text = re.split(r"\n\s*(?:JVM stacktrace|Traceback|at )", re.sub(r"\x1b\[[\d;]*m", "", str(error)))[0]
    detail = " ".join((f"{kind}: {message}" if kind else text).split())[:600] or type(error).__name__
    if cause := system_cause(error):
        return f"{cause}, and run again: nothing committed was lost. ({detail})"
    return (
        f"{type(error).__name__}: {detail}. Nothing committed was lost. NOVAPAY_DEBUG=1 shows where it arose."
    )


@contextmanager
def failing_softly() -> Iterator[None]:
    """Logs a failure of upkeep and carries on, since the work after it must not wait."""
    try:
        yield
    except Exception as error:
        log.warning("Upkeep was put off to the next pass. %s", explain(error))
