"""Reads the payouts in the books, and the bank's credits that could be matched to them."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.matching import pairing
from novapay_assets.books.tables import DECISIONS
from novapay_assets.lake.engine.frames import Row, collect, union
from novapay_assets.lake.schema import TEXT
from novapay_assets.lake.snapshot import Snapshot

KEY, MONEY = ["feed", "transaction_id"], ["currency", "amount"]
# The columns of silver that this module reads.
ENTRY = (
    *KEY,
    *MONEY,
    *("record_id", "position", "revision", "entry", "type", "status", "direction", "payout_id"),
    *("bank_reference", "transaction_date", "business_date", "amount_eur", "settled_amount"),
    *("settled_currency", "provider_fee"),
)
Decided = list[tuple[pairing.Key, str]]


def is_payout() -> Column:
    return (F.col("type") == "payout") & (F.col("status") == "approved")


def with_returns(silver: DataFrame) -> DataFrame:
    """Returns the unreversed payout entries, both outgoing and incoming, with `is_returned`.

    If a payout came back under the same id and amount, `is_returned` is true on both of its entries.
    """
    rows = entries.without_reversed(silver.where(is_payout()).select(*ENTRY)).withColumn(
        "payout_id", F.coalesce("payout_id", "transaction_id")
    )
    same_payout, goes_out = Window.partitionBy("feed", "payout_id", *MONEY), F.col("direction") == "out"
    last_out, last_in = (
        F.max(F.when(way, F.col("transaction_date"))).over(same_payout) for way in (goes_out, ~goes_out)
    )
    return rows.withColumn("is_returned", F.coalesce(last_in > last_out, F.lit(False)))


def outgoing(silver: DataFrame) -> DataFrame:
    """Returns the rows of `with_returns` in which money leaves for the bank."""
    return with_returns(silver).where(F.col("direction") == "out")


def decided_at(snapshot: Snapshot) -> Decided:
    """Returns the payout and the bank line of each `match` decision that applied, latest first."""
    applied = [("action", "=", "match"), ("applied", "=", True), ("batch", "<=", snapshot.batch)]
    rows = snapshot.lake.arrow(DECISIONS, [*KEY, "record_id", "position"], applied)
    latest_first = rows.sort_by([("position", "descending")]).to_pylist()
    return [(pairing.key_of(row), row["record_id"]) for row in latest_first]


def near(
    snapshot: Snapshot, payouts: DataFrame, lines: DataFrame, amounts: DataFrame, decided: Decided
) -> tuple[list[Row], list[Row]]:
    """Collects the payouts and credits that have one of `amounts`, or the amount of a row in `decided`.

    That is all that `pairing.match` needs, because rows of different amounts affect each other only through
    a decision.
    """
    lake, credits = snapshot.lake, lines.where(F.col("amount") > 0)
    parts = [amounts.select(MONEY)]
    if decided:
        schema = pa.schema((name, TEXT) for name in (*KEY, "record_id"))
        named = lake.frame(pa.table(list(zip(*((*key, id) for key, id in decided), strict=True)), schema))
        parts += [
            payouts.join(named, KEY, "left_semi").select(MONEY),
            credits.join(named, "record_id", "left_semi").select(MONEY),
        ]
    wanted = lake.compute_once(union(parts)).distinct()
    shown = credits.select("record_id", "booking_date", "text", *MONEY)
    return collect(wanted.join(payouts, MONEY, "inner")), collect(wanted.join(shown, MONEY, "inner"))
