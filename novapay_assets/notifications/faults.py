"""Failed checks and failed runs. Each is told when it starts, when it gets worse, and when it ends."""

import re
from collections.abc import Iterator

from novapay_assets.ingestion.checks.silence import feed_silence
from novapay_assets.lake.findings import Finding
from novapay_assets.notifications.message import Message, escape
from novapay_assets.notifications.outbox import Outbox
from novapay_assets.notifications.receivers import Activity
from novapay_assets.pipeline.checks import CHECKS, CauseCheck, EventCheck

_WORDS: dict[Activity, tuple[str, str, str]] = {
    "pass": (
        "A pass failed",
        "Until one succeeds, new files are neither booked nor scored",
        "Passes succeed again",
    ),
    "publication": (
        "Publishing the marts failed",
        "Booking and scoring go on, and the marts fall behind",
        "The marts are published again",
    ),
    "checks": (
        "The checks could not run",
        "A silent feed or an ageing quarantine would go unseen",
        "The checks run again",
    ),
    "watch": (
        "No pass can start",
        "New files are neither booked nor scored",
        "Passes can start again",
    ),
}


def _alarm(name: str, finding: Finding) -> Message:
    lines = [escape(finding.summary), *(f"- {escape(offender)}" for offender in finding.offenders[:20])]
    lines.append(f"Next: {finding.remedy or '`novapay status`.'}")
    if finding.severity == "error":
        return Message("operations", "failure", f"Check {name} failed", "\n".join(lines))
    return Message("operations", "warning", f"Check {name} warns", "\n".join(lines))


def note_standing(outbox: Outbox, name: str) -> None:
    """The check's failure has been told in other words."""
    outbox.remember(f"check:{name}", {"severity": "error", "subjects": [name]})


def on_finding(outbox: Outbox, name: str, finding: Finding) -> Iterator[Message]:
    if isinstance(CHECKS.get(name), EventCheck):
        if not (finding.passed or finding.is_repeat):
            yield _alarm(name, finding)
        return
    told = outbox.recall(f"check:{name}") or {"severity": "warn", "subjects": []}
    subjects = [] if finding.passed else [name]
    if name == feed_silence.__name__:
        # One feed's silence must not hide the next one's.
        subjects = [offender.rpartition(": ")[0] for offender in finding.offenders]
    got_worse = subjects and (told["severity"], finding.severity) == ("warn", "error")
    # While such a check is red, each further record that it finds is news too.
    offenders = finding.offenders if isinstance(CHECKS.get(name), CauseCheck) else []
    if got_worse or set(subjects) - set(told["subjects"]) or set(offenders) - set(told.get("offenders", ())):
        yield _alarm(name, finding)
    if back := sorted(set(told["subjects"]) - set(subjects)):
        whose = "" if back == [name] else f" for {escape(', '.join(back), 120)}"
        body = f"{escape(finding.summary)}\nNothing to do."
        yield Message("operations", "success", f"Check {name} recovered{whose}", body)
    outbox.remember(
        f"check:{name}",
        {"severity": finding.severity, "subjects": subjects, "offenders": offenders} if subjects else None,
    )


def on_failure(
    outbox: Outbox, activity: Activity, cause: str, backlog: str = "", check: str = ""
) -> Iterator[Message]:
    """Each check fails and recovers by itself. A cause that has been told is not told again."""
    # Counts and the names of files change from one try to the next.
    gist = re.sub(r"\S*\d\S*", "", cause.partition(" (")[0])[:120]
    if gist in outbox.recall_all("failure:").values():
        return
    outbox.remember(f"failure:{activity}{check}", gist)
    title, stake, _ = _WORDS[activity]
    lines = [
        escape(cause),
        f"{stake}{f': {escape(backlog)}' if backlog else ''}.",
        "Next: `novapay run` tries again and shows the cause. You will be told when it is over.",
    ]
    yield Message("operations", "failure", title, "\n".join(lines))


def on_success(outbox: Outbox, activity: Activity, check: str = "") -> Iterator[Message]:
    # A kill is told without the name of its check.
    for key in dict.fromkeys((f"failure:{activity}{check}", f"failure:{activity}")):
        if outbox.recall(key) is not None:
            outbox.remember(key, None)
            yield Message(
                "operations", "success", _WORDS[activity][2], "Recovered. Nothing was lost; nothing to do."
            )
