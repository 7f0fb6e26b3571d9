"""The step that follows each payout: whether its rows explain it, and whether it has reached the bank."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.bank.lines import BANK_LINES
from novapay_assets.books import entries
from novapay_assets.books.matching import pairing, payouts
from novapay_assets.books.matching.payouts import KEY, MONEY
from novapay_assets.books.tables import QUARANTINE_EVENTS, SILVER
from novapay_assets.lake.batches import Batch, CommitLog, Step
from novapay_assets.lake.delta.replacing import Since
from novapay_assets.lake.engine.frames import Row, conform, first_of, look_up, spark_type, union
from novapay_assets.lake.schema import TOTAL, Table
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Filter
from novapay_assets.settlement.tables import FACTS, PAYOUT_EVENTS, PAYOUTS

_PAYOUT = ["feed", "payout_id"]
_NAMING = [*_PAYOUT, "settled_currency"]
_STATE = [name for name in PAYOUTS.names if name != "batch"]


def payouts_at(snapshot: Snapshot) -> DataFrame:
    """The states that have begun and not ended."""
    events, state = snapshot.upto(PAYOUT_EVENTS), [*KEY, "since"]
    ended = events.where(F.col("sign") < 0).select(state)
    return events.where(F.col("sign") > 0).join(ended, state, "left_anti").select(PAYOUTS.names)


def _resends(snapshot: Snapshot) -> DataFrame:
    """A later report may name the payout of a row that is booked already."""
    resends = snapshot.upto(QUARANTINE_EVENTS).where(F.col("status") == "duplicate")
    said = resends.select("feed", "transaction.transaction_id", "transaction.payout_id", "position", "batch")
    return said.where(F.col("payout_id").isNotNull())


def _named_in_batch(snapshot: Snapshot, resends: DataFrame) -> DataFrame:
    """The `feed` and `payout_id` of each payout that a row of the batch names, or named before."""
    own_id = F.when(payouts.is_payout(), F.col("transaction_id"))
    silver = snapshot.upto(SILVER).withColumn("payout_id", F.coalesce("payout_id", own_id))
    naming = union(each.select(*KEY, "payout_id", "batch") for each in (silver, resends))
    once = snapshot.lake.compute_once
    new = once(naming.where(F.col("batch") == snapshot.batch).select(KEY)).distinct()
    return once(
        new.join(naming.where(F.col("payout_id").isNotNull()), KEY, "inner").select(_PAYOUT)
    ).distinct()


def _paid_rows(snapshot: Snapshot, resends: DataFrame) -> DataFrame:
    """The entries that are no payout themselves, each with the last payout that was named for it."""
    rows = snapshot.upto(SILVER).where(~payouts.is_payout())
    if not resends.isEmpty():
        later = first_of(resends, KEY, F.desc("position")).select(*KEY, F.col("payout_id").alias("later_id"))
        rows = look_up(rows, later, KEY).withColumn("payout_id", F.coalesce("later_id", "payout_id"))
    return rows.where(F.col("payout_id").isNotNull()).select(
        *_NAMING, "balance_change", entries.sign().alias("rows")
    )


def _facts(snapshot: Snapshot, named: DataFrame, resends: DataFrame) -> DataFrame:
    """The named payouts as the books have them, with what their rows leave `unexplained`."""
    silver = snapshot.upto(SILVER).withColumn("payout_id", F.coalesce("payout_id", "transaction_id"))
    its = named.join(silver.where(payouts.is_payout()), _PAYOUT, "inner").select(*payouts.ENTRY)
    own = snapshot.lake.compute_once(payouts.with_returns(snapshot.lake.compute_once(its)))
    goes_out = F.col("direction") == "out"
    # An earlier payout that came back is one of the rows of the next.
    came_back = own.where(~goes_out & ~F.col("is_returned")).select(
        *_NAMING,
        (F.col("settled_amount") - F.col("provider_fee")).alias("balance_change"),
        F.lit(1).alias("rows"),
    )
    change = F.col("balance_change").cast(spark_type(TOTAL)).alias("change")
    paid = named.join(_paid_rows(snapshot, resends), _PAYOUT, "inner")
    rows = snapshot.lake.compute_once(
        union(each.select(*_NAMING, change, "rows") for each in (paid, came_back))
    )
    totals = rows.groupBy(*_NAMING).agg(F.sum("change").alias("explained"), F.sum("rows").alias("rows"))
    # Where a batch is paid in several parts, the first has what is unexplained of them all.
    parts = Window.partitionBy(*_NAMING)
    is_first = F.row_number().over(parts.orderBy("transaction_date", "transaction_id")) == 1
    unexplained = F.when(is_first, F.sum("settled_amount").over(parts) - F.col("explained")).otherwise(0)
    found = own.where(goes_out).join(totals, _NAMING, "left")
    return conform(found.withColumn("unexplained", F.when(F.col("rows") > 0, unexplained)), FACTS)


def _has_rows(snapshot: Snapshot, table: Table, *filters: Filter) -> bool:
    return bool(snapshot.lake.arrow(table, ["batch"], [("batch", "=", snapshot.batch), *filters]))


def _can_move_payouts(snapshot: Snapshot, batch: Batch) -> bool:
    """It asks no engine, so a batch of plain payments costs next to nothing."""
    if _has_rows(snapshot, SILVER, ("type", "=", "payout")):
        return True
    if not snapshot.lake.delta(PAYOUT_EVENTS).count():
        return False
    return (
        bool({"bank", "decisions"}.intersection(batch.kinds))
        or _has_rows(snapshot, SILVER, ("payout_id", ">", ""))
        or _has_rows(snapshot, SILVER, ("entry", "=", "reversal"))
        or _has_rows(snapshot, QUARANTINE_EVENTS, ("status", "=", "duplicate"))
    )


def _not_among(rows: DataFrame, others: DataFrame) -> DataFrame:
    """A null equals a null here."""
    text = F.to_json(F.struct(*_STATE))
    return (
        rows.withColumn("same", text)
        .join(others.select(text.alias("same")), "same", "left_anti")
        .drop("same")
    )


def _state(payout: Row, outcome: pairing.Outcome) -> Row:
    line = outcome.line or {}
    return payout | {
        "status": outcome.status,
        "matched_by": outcome.matched_by,
        "bank_date": line.get("booking_date"),
        **{f"bank_{name}": line.get(name) for name in ("record_id", "amount", "currency")},
    }


def _follow(commit_log: CommitLog, batch: Batch) -> None:
    lake, snapshot = commit_log.lake, Snapshot(commit_log, batch.batch)
    if not _can_move_payouts(snapshot, batch):
        return
    once = lake.compute_once
    resends, known = once(_resends(snapshot)), payouts_at(snapshot.before)
    named = once(_named_in_batch(snapshot, resends))
    due, was = once(_facts(snapshot, named, resends)), once(named.join(known, _PAYOUT, "inner"))
    # Only payouts of an amount that the batch touches are matched again.
    touched = [due, was, snapshot.in_batch(BANK_LINES), snapshot.retracted_rows(BANK_LINES, batch.batch - 1)]
    amounts = union(each.select(MONEY) for each in touched if each)
    standing = due.unionByName(conform(known.join(named, _PAYOUT, "left_anti"), FACTS))
    decided = payouts.decided_at(snapshot)
    paid, credits = payouts.near(snapshot, standing, snapshot.upto(BANK_LINES), amounts, decided)
    outcomes = pairing.match(paid, credits, decided)
    states = [_state(payout, outcomes[pairing.key_of(payout)]) for payout in paid]
    new = once(lake.frame(pa.Table.from_pylist(states, PAYOUTS.schema)))

    old = once(once(new.select(KEY).union(was.select(KEY))).distinct().join(known, KEY, "inner"))
    begun = _not_among(new, old).withColumns({"sign": F.lit(1), "since": F.lit(batch.batch)})
    ended = _not_among(old, new).withColumns({"sign": F.lit(-1), "since": F.col("batch")})
    lake.put(PAYOUT_EVENTS, batch.batch, begun.unionByName(ended))
    moved = lake.arrow(PAYOUT_EVENTS, ["business_date"], [("batch", "=", batch.batch)])
    if first := pc.min(moved["business_date"]).as_py():
        rows = payouts_at(snapshot).where(F.col("business_date") >= first)
        lake.replace(PAYOUTS, rows, replaced=Since("business_date", first))


STEP = Step("payouts", (PAYOUTS, PAYOUT_EVENTS), _follow)
