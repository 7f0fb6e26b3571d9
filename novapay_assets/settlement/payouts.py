"""The step that follows each payout: whether its rows explain it, and whether it has reached the bank."""

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.bank.lines import BANK_LINES
from novapay_assets.books import entries, matching, payouts
from novapay_assets.books.payouts import KEY, MONEY
from novapay_assets.books.tables import QUARANTINE_EVENTS, SILVER
from novapay_assets.lake.batches import Batch, CommitLog, Step
from novapay_assets.lake.frames import Row, conform, look_up, union
from novapay_assets.lake.schema import Table
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Filter
from novapay_assets.reference.versions import first_of
from novapay_assets.settlement.tables import FACTS, PAYOUT_EVENTS, PAYOUTS

_NAMING = ["feed", "payout_id", "settled_currency"]
_STATE = [name for name in PAYOUTS.names if name != "batch"]


def payouts_at(snapshot: Snapshot) -> DataFrame:
    last = first_of(snapshot.upto(PAYOUT_EVENTS), KEY, F.desc("batch"), F.desc("sign"))
    return last.where(F.col("sign") > 0).select(PAYOUTS.names)


def _named_later(snapshot: Snapshot) -> DataFrame:
    """Entries with the payout that a later report gave them. That report's row was a resend."""
    resends = snapshot.upto(QUARANTINE_EVENTS).where(F.col("status") == "duplicate")
    said = resends.select("feed", "transaction.transaction_id", "transaction.payout_id", "position")
    latest = first_of(said.where(F.col("payout_id").isNotNull()), KEY, F.desc("position"))
    return latest.select(*KEY, F.col("payout_id").alias("later_id"))


def _paid_rows(snapshot: Snapshot) -> DataFrame:
    """The entries that name a payout, and are none themselves."""
    rows = snapshot.upto(SILVER).where(~payouts.is_payout())
    later = snapshot.lake.compute_once(_named_later(snapshot))
    if not later.isEmpty():
        rows = look_up(rows, later, KEY).withColumn("payout_id", F.coalesce("later_id", "payout_id"))
    return rows.where(F.col("payout_id").isNotNull()).select(
        *_NAMING, "balance_change", entries.sign().alias("rows")
    )


def _facts(snapshot: Snapshot) -> DataFrame:
    """Each payout as the books have it, with what its rows leave `unexplained`."""
    own = snapshot.lake.compute_once(payouts.with_returns(snapshot.upto(SILVER)))
    goes_out = F.col("direction") == "out"
    # An earlier payout that came back is one of the rows of the next.
    came_back = own.where(~goes_out & ~F.col("is_returned")).select(
        *_NAMING,
        (F.col("settled_amount") - F.col("provider_fee")).alias("balance_change"),
        F.lit(1).alias("rows"),
    )
    totals = (
        union(
            each.select(*_NAMING, F.col("balance_change").cast("decimal(28,4)").alias("change"), "rows")
            for each in (_paid_rows(snapshot), came_back)
        )
        .groupBy(*_NAMING)
        .agg(F.sum("change").alias("explained"), F.sum("rows").alias("rows"))
    )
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


def _not_among(rows: DataFrame, others: DataFrame, columns: list[str]) -> DataFrame:
    """A null equals a null here."""
    text = F.to_json(F.struct(*columns))
    return (
        rows.withColumn("same", text)
        .join(others.select(text.alias("same")), "same", "left_anti")
        .drop("same")
    )


def _state(payout: Row, outcome: matching.Outcome) -> Row:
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
    due, known = lake.compute_once(_facts(snapshot)), lake.compute_once(payouts_at(snapshot.before))
    # Only payouts of an amount that the batch touches are matched again.
    touched = [_not_among(*sides, FACTS.names) for sides in ((due, known), (known, due))]
    touched += filter(None, [snapshot.in_batch(BANK_LINES), snapshot.cut_rows(BANK_LINES, batch.batch - 1)])
    amounts = lake.compute_once(union(each.select(MONEY) for each in touched).distinct())
    decided = payouts.decided_at(snapshot)
    paid, credits = payouts.near(snapshot, due, snapshot.upto(BANK_LINES), amounts, decided)
    outcomes = matching.match(paid, credits, decided)
    states = (_state(payout, outcomes[matching.key_of(payout)]) for payout in paid)
    new = lake.compute_once(lake.frame(pa.Table.from_pylist(list(states), PAYOUTS.schema)))

    changed = lake.compute_once(_not_among(new, known, _STATE))
    ended = known.join(changed, KEY, "left_semi").unionByName(known.join(due, KEY, "left_anti"))
    events = changed.withColumn("sign", F.lit(1)).unionByName(ended.withColumn("sign", F.lit(-1)))
    lake.put(PAYOUT_EVENTS, batch.batch, events)
    if _has_rows(snapshot, PAYOUT_EVENTS):
        lake.replace(PAYOUTS, payouts_at(snapshot))


STEP = Step("payouts", (PAYOUTS, PAYOUT_EVENTS), _follow)
