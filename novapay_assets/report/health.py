"""Reads the report's first section, "Is anything wrong?": failed checks, pending work and held records."""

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
from novapay_assets.checks.findings import NAMED, Finding
from novapay_assets.formatting import counted
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.pipeline.work import DueWork
from novapay_assets.report.status import Status

_RUN_REMEDY = "`novapay run` runs a pass. `novapay dev` runs one whenever a file lands."
_HELD = "held records"
# These problems already point the reader to the quarantine.
_ABOUT_HELD_RECORDS = {_HELD, "quarantine_age", "missing_rates"}
Problems = dict[str, Finding]


@dataclass(frozen=True)
class Health:
    """The problems found, the proof of the books, and the records in quarantine."""

    # Keyed by the name of the check or of the pending work. Errors come before warnings.
    problems: Problems
    proof: Proof
    # A row for each cause for which records are held.
    held: list[Row]

    @property
    def errors(self) -> int:
        return sum(each.severity == "error" for each in self.problems.values())

    def records(self, term: str) -> int:
        """Returns the number of records under one term of the proof, in all currencies."""
        return sum(row[f"{term}_records"] for row in self.proof.rows)

    @property
    def equation(self) -> str:
        return equation(
            self.records("received"),
            {outcome: self.records(outcome) for outcome in OUTCOMES},
            self.records("fixes"),
        )

    def held_sum(self, name: str) -> Decimal | int:
        return sum(row[name] or 0 for row in self.held)


def _held_finding(records: int, remedy: str = "") -> Finding:
    return Finding(False, f"{counted(records, 'record')} held, and not in the books", remedy=remedy)


def _pending_work(work: DueWork, zone: ZoneInfo) -> Problems:
    """Returns a warning for each kind of work that is waiting: files, manifests and unpublished marts."""
    pending = {}
    if waiting := sorted(work.files.waiting, key=lambda file: file.received_at):
        offenders = [
            f"{file.path}, since {datetime.fromtimestamp(file.received_at, zone):%Y-%m-%d %H:%M}"
            for file in waiting[:NAMED]
        ]
        summary = f"{counted(len(waiting), 'file')} waiting in landing for the next pass"
        pending["waiting files"] = Finding(False, summary, offenders=offenders, remedy=_RUN_REMEDY)
    elif work.reason:
        pending["pass"] = Finding(False, f"a pass is due: {work.reason}", remedy=_RUN_REMEDY)
    if unpaired := work.files.unpaired:
        summary = f"{counted(len(unpaired), 'file')} waiting for a manifest, or for a manifest's data"
        pending["manifests"] = Finding(False, summary, offenders=unpaired[:NAMED], remedy="Ask the provider.")
    if work.published < work.head:
        summary = f"the marts are at batch {work.published}, and the lake at batch {work.head}"
        pending["marts"] = Finding(
            False, summary, remedy="`novapay run` publishes them, or says why it cannot."
        )
    return pending


def problems_now(status: Status, timezone: str) -> Problems:
    """Returns the checks that fail now, and the pending work."""
    failed = {name: each for name, each in status.findings.items() if not each.passed}
    return failed | _pending_work(status.work, ZoneInfo(timezone))


def problems_at_close(close: Row) -> Problems | None:
    """Returns the problems that were recorded with a close.

    Returns None if the close has no such record, as when it came from a hand-written decision file.
    """
    with suppress(TypeError, ValueError, KeyError):
        signed = json.loads(close["signed"])
        found = {
            each["check"]: Finding(False, each["summary"], each["severity"], each["offenders"])
            for each in signed["failed_checks"]
        }
        if count := sum(each["records"] for each in signed["held"]):
            found[_HELD] = _held_finding(count)
        if count := signed["waiting_files"]:
            summary = f"{counted(count, 'file')} waiting in landing when it was signed"
            found["waiting files"] = Finding(False, summary, offenders=signed["first_waiting"])
        return found
    return None


def read_health(snapshot: Snapshot, days: Days, proof: Proof, problems: Problems) -> Health:
    """Returns the section, adding a failed proof and any held records to the given `problems`."""
    if proof.faults:
        remedy = "`novapay verify` names the rows that differ, and `novapay rebuild` recomputes them."
        failed = Finding(False, "the proof does not hold", "error", proof.faults[:NAMED], remedy)
        problems = {"proof": failed} | problems
    held = backlog.groups(snapshot, Selection(), Days(last=days.last))
    # The checks allow a newly held record some time to leave quarantine. The report warns at once, because
    # the record's money is missing from the books until then.
    if held and not _ABOUT_HELD_RECORDS & problems.keys():
        remedy = "`novapay quarantine list` says what would clear each group."
        problems = problems | {_HELD: _held_finding(sum(row["records"] for row in held), remedy)}
    in_order = sorted(problems.items(), key=lambda each: each[1].severity != "error")
    return Health(dict(in_order), proof, held)
