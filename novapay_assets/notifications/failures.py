"""Messages about failed checks and runs. A failure is notified when it starts, gets worse, and ends."""

import re
from collections.abc import Iterator
from dataclasses import replace

from novapay_assets.checks.declaration import Check
from novapay_assets.checks.findings import Finding
from novapay_assets.notifications.message import Message, escape
from novapay_assets.notifications.outbox import Outbox
from novapay_assets.notifications.receivers import Activity

# For each activity: the title of its failure, the consequence, and the title of its recovery.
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
        return Message("operations", "failure", f"Check {name} failed", "\n".join(lines), page="/")
    return Message("operations", "warning", f"Check {name} warns", "\n".join(lines), page="/")


def mark_as_notified(outbox: Outbox, check: Check) -> None:
    """Records that another message has covered the check's failure, so that only its recovery is notified."""
    outbox.remember(f"check:{check.name}", {"severity": "error", "subjects": [check.name]})


def on_finding(outbox: Outbox, check: Check, finding: Finding) -> Iterator[Message]:
    """Yields a message for whatever differs from the last finding that was notified.

    What was notified is kept in the outbox, in one transaction with the message. Comparing with the stored
    finding would lose the message if the process were killed just after it stored that finding.
    """
    name = check.name
    notified = outbox.recall(f"check:{name}") or {"severity": "warn", "subjects": []}
    if check.expires_after:
        # An event is notified once, even if a killed run found it first. Its expiry is not notified.
        events = [*finding.offenders, *(line.partition(" UTC: ")[2] for line in finding.earlier)]
        if new := [event for event in events if event not in notified.get("offenders", ())]:
            yield _alarm(name, replace(finding, offenders=new))
        outbox.remember(f"check:{name}", notified | {"offenders": events} if events else None)
        return
    subjects = [] if finding.passed else [name]
    if check.subject_of:
        subjects = list(map(check.subject_of, finding.offenders))
    got_worse = subjects and (notified["severity"], finding.severity) == ("warn", "error")
    # An incremental check's offenders change only with new data, so each further one is worth a message.
    offenders = finding.offenders if check.incremental and not check.subject_of else []
    new_offenders = set(offenders) - set(notified.get("offenders", ()))
    if got_worse or new_offenders or set(subjects) - set(notified["subjects"]):
        yield _alarm(name, finding)
    if recovered := sorted(set(notified["subjects"]) - set(subjects)):
        whose = "" if recovered == [name] else f" for {escape(', '.join(recovered), 120)}"
        body = f"{escape(finding.summary)}\nNothing to do."
        yield Message("operations", "success", f"Check {name} recovered{whose}", body)
    outbox.remember(
        f"check:{name}",
        {"severity": finding.severity, "subjects": subjects, "offenders": offenders} if subjects else None,
    )


def on_failure(
    outbox: Outbox, activity: Activity, cause: str, backlog: str = "", check: str = ""
) -> Iterator[Message]:
    """Yields a message about an error, unless the same cause has been notified and has not ended."""
    # Counts and the names of files change from one try to the next.
    gist = re.sub(r"\S*\d\S*", "", cause.partition(" (")[0])[:120]
    if gist in outbox.recall_all("failure:").values():
        return
    outbox.remember(f"failure:{activity}{check}", gist)
    title, consequence, _ = _WORDS[activity]
    lines = [
        escape(cause),
        f"{consequence}{f': {escape(backlog)}' if backlog else ''}.",
        "Next: `novapay run` tries again and shows the cause. You will be told when it is over.",
    ]
    yield Message("operations", "failure", title, "\n".join(lines))


def on_success(outbox: Outbox, activity: Activity, check: str = "") -> Iterator[Message]:
    # A killed process is recorded without the name of the check that it was running.
    for key in dict.fromkeys((f"failure:{activity}{check}", f"failure:{activity}")):
        if outbox.recall(key) is not None:
            outbox.remember(key, None)
            yield Message(
                "operations", "success", _WORDS[activity][2], "Recovered. Nothing was lost; nothing to do."
            )
