"""From drafts to a file in landing/decisions, by way of a rehearsal that changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from novapay_assets.books.decisions import applying as decisions
from novapay_assets.books.routing import router
from novapay_assets.books.routing.state import RoutingState
from novapay_assets.books.tables import SILVER
from novapay_assets.books.views import open_records_at
from novapay_assets.errors import UsageError
from novapay_assets.file_settings import FileSettings
from novapay_assets.ingestion.landing import submissions
from novapay_assets.ingestion.reader import reading
from novapay_assets.ingestion.reader.source import Refusal, Source, card_key
from novapay_assets.lake.clock import now
from novapay_assets.lake.engine.frames import Row, collect, union
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settings import Home

COLUMNS = ("action", "record_id", "feed", "transaction_id", "file", "period", "applied", "outcome")


@dataclass(frozen=True)
class Plan:
    # The decisions that apply, as they are written.
    lines: list[Row]
    # Every decision, with COLUMNS.
    outcomes: list[Row]
    # What the books would gain: `currency`, `entry`, `entries`, `amount`, `net_eur` and `fee_eur`.
    entries: list[Row]


def read(home: Home, content: bytes, settings: FileSettings) -> pa.Table:
    """Decisions, as a pass would read them. Raises Refusal."""
    source = Source("decisions", settings, home.settings.timezone, card_key())
    parts = reading.read([(content, source, reading.survey(content, source).reading)])
    return pa.Table.from_batches(parts, reading.schema("decisions")).sort_by("ordinal")


def mistake(problem: str | None, decision: Row, currencies: Sequence[str]) -> str | None:
    """A value that is plainly mistyped: a pass would take it, and only hold the record again."""
    if problem:
        return problem
    for currency in (decision["currency"], decision["settled_currency"]):
        if currency and currency not in currencies:
            return f'"{currency}" is no known currency'
    if decision["action"] != "close" and (decision["amount"] or Decimal(0)) < 0:
        return "an amount cannot be negative: a refund is a positive amount with type=refund"
    return None


def _records(home: Home, snapshot: Snapshot, lines: Sequence[Row]) -> pa.Table:
    """The bronze records that the next batch would make of the lines."""
    try:
        records = read(home, submissions.content(lines), home.settings.for_files("decisions"))
    except Refusal as refusal:
        raise UsageError(
            f"A value cannot be read: {refusal} Write amounts as 1234.50, and dates as 2026-03-14."
        ) from None
    currencies = snapshot.commit_log.batch(snapshot.batch).currencies
    for row in records.select(["problem", "decision"]).to_pylist():
        if found := mistake(row["problem"], row["decision"], currencies):
            raise UsageError(f"Nothing was written: {found}.")
    name = records["ordinal"].cast(pa.string())
    return pa.table(
        {
            **{column: records[column] for column in ("_line", "problem", "decision")},
            **{"position": records["ordinal"], "record_id": name, "_file": name},
            "batch": pc.multiply(records["ordinal"], 0),
        }
    )


def rehearse(home: Home, snapshot: Snapshot, lines: Sequence[Row], decided_by: str, reason: str) -> Plan:
    """Carries the decisions out on the lake as it stands, in scratch space, by the code that a pass runs."""
    if not snapshot.batch:
        raise UsageError("The lake is empty, so there is nothing to decide on. `novapay run` fills it.")
    # The time makes each file's bytes its own: a file that repeats another would be passed over.
    signed = {"decided_by": decided_by, "reason": reason, "decided_at": now().isoformat()}
    lines = [signed | line for line in lines]
    records = _records(home, snapshot, lines)
    with snapshot.with_scratch() as past:
        lake = past.lake
        batch = replace(snapshot.commit_log.batch(snapshot.batch), batch=snapshot.batch + 1)
        state = RoutingState(batch, past, past, router.held_candidates(open_records_at(past)))
        # A void frees an id, and a record that waited for it is then booked.
        frees_ids = any(line["action"] == "void" for line in lines)
        decided = decisions.carry_out(state, lake.frame(records), state.finish if frees_ids else lambda: None)
        outcomes = collect(decided.orderBy("position").select(*COLUMNS))
        moved = union([lake.empty(SILVER).drop("batch"), *state.entries]).groupBy("currency", "entry")
        sums = (F.sum(name).alias(name) for name in ("amount", "net_eur", "fee_eur"))
        entries = collect(
            moved.agg(F.count("*").alias("entries"), *sums).orderBy("currency", F.desc("entry"))
        )
    applying = [line for line, outcome in zip(lines, outcomes, strict=True) if outcome["applied"]]
    if not applying:
        raise UsageError(f"Nothing was written, since nothing would change: {outcomes[-1]['outcome']}.")
    return Plan(applying, outcomes, entries)


def land(home: Home, plan: Plan) -> str:
    """Writes the decisions, and gives their path in landing."""
    return submissions.submit(home, "decisions", plan.lines[-1]["action"], plan.lines)
