"""The report's first question: is anything wrong?"""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from novapay_assets.books.audit.outcomes import OUTCOMES, equation
from novapay_assets.books.audit.proof import Proof
from novapay_assets.books.periods.days import Days
from novapay_assets.books.quarantine import backlog
from novapay_assets.books.quarantine.selection import Selection
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.findings import NAMED, Finding
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.pipeline.work import DueWork
from novapay_assets.report.status import Status
from novapay_assets.words import counted

_RUN = "`novapay run` makes a pass. `novapay dev` makes one whenever a file lands."
_HELD = "held records"
# Each of these already sends the reader to the quarantine.
_ABOUT_HELD_RECORDS = {_HELD, "quarantine_age", "missing_rates"}
Problems = dict[str, Finding]


@dataclass(frozen=True)
class Health:
    # By the name of the check, or of what is due. Errors come first.
    problems: Problems
    proof: Proof
    # A row for each cause that holds records.
    held: list[Row]

    @property
    def errors(self) -> int:
        return sum(each.severity == "error" for each in self.problems.values())

    def records(self, term: str) -> int:
        return sum(row[f"{term}_records"] for row in self.proof.rows)

    @property
    def equation(self) -> str:
        return equation(
            self.records("received"), {f: self.records(f) for f in OUTCOMES}, self.records("fixes")
        )

    def held_sum(self, name: str) -> Decimal | int:
        return sum(row[name] or 0 for row in self.held)


def _held(records: int, remedy: str = "") -> Finding:
    return Finding(False, f"{counted(records, 'record')} held, and not in the books", remedy=remedy)


def _due(work: DueWork, zone: ZoneInfo) -> Problems:
    due = {}
    if waiting := sorted(work.files.waiting, key=lambda file: file.received_at):
        named = [
            f"{file.path}, since {datetime.fromtimestamp(file.received_at, zone):%Y-%m-%d %H:%M}"
            for file in waiting[:NAMED]
        ]
        summary = f"{counted(len(waiting), 'file')} waiting in landing for the next pass"
        due["waiting files"] = Finding(False, summary, offenders=named, remedy=_RUN)
    elif work.reason:
        due["pass"] = Finding(False, f"a pass is due: {work.reason}", remedy=_RUN)
    if unpaired := work.files.unpaired:
        summary = f"{counted(len(unpaired), 'file')} waiting for a manifest, or for a manifest's data"
        due["manifests"] = Finding(False, summary, offenders=unpaired[:NAMED], remedy="Ask the provider.")
    if work.published < work.head:
        summary = f"the marts are at batch {work.published}, and the lake at batch {work.head}"
        due["marts"] = Finding(False, summary, remedy="`novapay run` publishes them, or says why it cannot.")
    return due


def problems_now(status: Status, timezone: str) -> Problems:
    failed = {name: each for name, each in status.findings.items() if not each.passed}
    return failed | _due(status.work, ZoneInfo(timezone))


def problems_at_close(close: Row) -> Problems | None:
    """What the close showed as still open. None if it kept no list, as one from a person's own file."""
    with suppress(TypeError, ValueError, KeyError):
        signed = json.loads(close["signed"])
        found = {
            each["check"]: Finding(False, each["summary"], each["severity"], each["offenders"])
            for each in signed["failed_checks"]
        }
        if count := sum(each["records"] for each in signed["held"]):
            found[_HELD] = _held(count)
        if count := signed["waiting_files"]:
            summary = f"{counted(count, 'file')} waiting in landing when it was signed"
            found["waiting files"] = Finding(False, summary, offenders=signed["first_waiting"])
        return found
    return None


def read_health(snapshot: Snapshot, days: Days, proof: Proof, problems: Problems) -> Health:
    if proof.faults:
        remedy = "`novapay verify` names the rows that differ, and `novapay rebuild` makes them again."
        failed = Finding(False, "the proof does not hold", "error", proof.faults[:NAMED], remedy)
        problems = {"proof": failed} | problems
    held = backlog.groups(snapshot, Selection(), Days(last=days.last))
    # The checks give a new record time to leave the quarantine. Until it does, the books lack its money.
    if held and not _ABOUT_HELD_RECORDS & problems.keys():
        remedy = "`novapay quarantine list` says what would clear each group."
        problems = problems | {_HELD: _held(sum(row["records"] for row in held), remedy)}
    in_order = sorted(problems.items(), key=lambda each: each[1].severity != "error")
    return Health(dict(in_order), proof, held)
