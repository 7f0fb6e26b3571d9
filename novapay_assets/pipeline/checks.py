"""The checks that only read, by name, and what each remembers from one look to the next.

A check is red for as long as its cause stands. One that reports an event stays red for a day.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from pyspark.sql import DataFrame

from novapay_assets.books.checks import entries, feeds, quarantine, references, share
from novapay_assets.ingestion.checks import fields, landing, silence
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.clock import is_due, now
from novapay_assets.lake.findings import CheckContext, Finding
from novapay_assets.lake.schema import Table
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import checks as reference
from novapay_assets.reference.tables import CUSTOMER_SCD2
from novapay_assets.risk import checks as risk
from novapay_assets.settings import Home
from novapay_assets.settlement.checks import payouts
from novapay_assets.settlement.checks import reports as settlement

EVENTS_STAY = timedelta(days=1)
_EVENTS_KEPT = 50
Memory = dict[str, Any]


@dataclass(frozen=True)
class Check:
    """Looks at how things stand, and remembers nothing."""

    look: Callable[[CheckContext], Finding]

    @property
    def name(self) -> str:
        return self.look.__name__

    def find(self, home: Home, commit_log: CommitLog, *, remember: bool = True) -> Finding:
        return self.look(CheckContext(home, commit_log, 0))


@dataclass(frozen=True)
class _Remembering(Check):
    def find(self, home: Home, commit_log: CommitLog, *, remember: bool = True) -> Finding:
        lake = commit_log.lake
        before = lake.cached_state(f"check-{self.name}")
        finding, memory = self.recall(CheckContext(home, commit_log, before.get("seen", 0)), before)
        if remember and lake.exists and memory != before:
            lake.keep_state(f"check-{self.name}", memory)
        return finding

    def recall(self, context: CheckContext, memory: Memory) -> tuple[Finding, Memory]:
        raise NotImplementedError


@dataclass(frozen=True)
class TableCheck(_Remembering):
    """Only a write to its table can break it. It looks at the new batches; after another's write, at all."""

    table: Table

    def recall(self, context: CheckContext, memory: Memory) -> tuple[Finding, Memory]:
        lake = context.commit_log.lake
        if self.table.name not in lake.tables:
            return Finding(True, "there is no table yet"), {}
        delta = lake.delta(self.table)
        passed = {"table": delta.metadata().id, "version": delta.version()}
        if passed.items() <= memory.items():
            return Finding(True, "its table has not changed since it last passed"), memory
        if memory.get("table") != passed["table"] or lake.written_by_others(self.table, memory["version"]):
            context = replace(context, seen=0)
        finding = self.look(context)
        passed["seen"] = context.commit_log.cursor(self.table.name)
        return finding, passed if finding.passed else {}


@dataclass(frozen=True)
class CauseCheck(_Remembering):
    """Looks at the step's batches since it last passed, so it stays red until what it found is mended."""

    step: str

    def recall(self, context: CheckContext, memory: Memory) -> tuple[Finding, Memory]:
        batch = context.commit_log.cursor(self.step)
        if memory.get("failed_at") == batch:
            return Finding(**memory["finding"]), memory
        if (finding := self.look(context)).passed:
            return finding, {"seen": batch}
        return finding, {"seen": context.seen, "failed_at": batch, "finding": asdict(finding)}


@dataclass(frozen=True)
class EventCheck(_Remembering):
    """Looks at each of the step's batches once, and shows what it found there for a day."""

    step: str

    def recall(self, context: CheckContext, memory: Memory) -> tuple[Finding, Memory]:
        commit_log, batch = context.commit_log, context.commit_log.cursor(self.step)
        if not memory:
            starts = commit_log.start_times(batch, until=now())
            context = replace(context, seen=sum(is_due(start, EVENTS_STAY) for start in starts.values()))
        finding = self.look(context)
        earlier = [
            (datetime.fromisoformat(at), event)
            for at, event in memory.get("events", ())
            if not is_due(datetime.fromisoformat(at), EVENTS_STAY)
        ]
        events = [*((now(), event) for event in finding.offenders), *earlier][:_EVENTS_KEPT]
        last = finding.summary if finding.offenders else memory.get("last")
        memory = {"seen": batch, "last": last, "events": [[at.isoformat(), event] for at, event in events]}
        if not events:
            return finding, memory
        summary = last if finding.offenders else f"in an earlier pass, {last}"
        return replace(
            finding,
            passed=False,
            summary=f"{summary} (an event, which is shown for a day)",
            earlier=[f"at {at:%H:%M} UTC: {event}" for at, event in earlier],
        ), memory


CHECKS = {
    check.name: check
    for check in (
        Check(landing.refused_files),
        CauseCheck(references.usable_references, "silver"),
        EventCheck(fields.new_fields, "bronze"),
        EventCheck(fields.vanished_fields, "bronze"),
        EventCheck(share.quarantine_share, "silver"),
        Check(silence.feed_silence),
        TableCheck(reference.customer_intervals, CUSTOMER_SCD2),
        Check(reference.plausible_rates),
        Check(quarantine.missing_rates),
        Check(quarantine.quarantine_age),
        EventCheck(entries.decisions_applied, "silver"),
        EventCheck(entries.closed_periods, "silver"),
        CauseCheck(entries.refunds_match, "silver"),
        CauseCheck(feeds.one_feed_each, "silver"),
        CauseCheck(settlement.reports_add_up, "silver"),
        Check(settlement.sales_settled),
        CauseCheck(payouts.statements_follow, "silver"),
        CauseCheck(payouts.payouts_add_up, "payouts"),
        Check(payouts.payouts_arrive),
        Check(risk.policy_valid),
        CauseCheck(risk.labels_unambiguous, "risk_scores"),
        CauseCheck(risk.labels_match, "risk_scores"),
    )
}
# For the checks whose cause may be past mending, the records that each reports. `accept` clears one.
# `books/decisions/applying.py` says to which kinds of record such a decision applies.
ACCEPTABLE: dict[str, Callable[[Snapshot], DataFrame | None]] = {
    "usable_references": references.unusable_records,
    "refunds_match": entries.unmatched_refunds,
    "one_feed_each": feeds.booked_twice,
    "reports_add_up": settlement.report_faults,
    "sales_settled": settlement.overdue_sales,
    "statements_follow": payouts.statement_gaps,
    "payouts_add_up": payouts.unexplained_payouts,
    "payouts_arrive": payouts.overdue_payouts,
    "plausible_rates": reference.doubted_records,
    "labels_unambiguous": risk.ambiguous_labels,
    "labels_match": risk.unmatched_labels,
}
