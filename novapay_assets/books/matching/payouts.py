"""The payouts that stand in the books, and the bank's credits that bear on some of them."""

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
# What this module reads of silver.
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
    """The standing rows of type payout. One that came back under its own id `is_returned`, on both rows."""
    rows = entries.standing(silver.where(is_payout()).select(*ENTRY)).withColumn(
        "payout_id", F.coalesce("payout_id", "transaction_id")
    )
    alike, goes_out = Window.partitionBy("feed", "payout_id", *MONEY), F.col("direction") == "out"
    last_out, last_in = (
        F.max(F.when(way, F.col("transaction_date"))).over(alike) for way in (goes_out, ~goes_out)
    )
    return rows.withColumn("is_returned", F.coalesce(last_in > last_out, F.lit(False)))


def standing(silver: DataFrame) -> DataFrame:
    return with_returns(silver).where(F.col("direction") == "out")


def decided_at(snapshot: Snapshot) -> Decided:
    applied = [("action", "=", "match"), ("applied", "=", True), ("batch", "<=", snapshot.batch)]
    rows = snapshot.lake.arrow(DECISIONS, [*KEY, "record_id", "position"], applied)
    latest_first = rows.sort_by([("position", "descending")]).to_pylist()
    return [(pairing.key_of(row), row["record_id"]) for row in latest_first]


def near(
    snapshot: Snapshot, payouts: DataFrame, lines: DataFrame, amounts: DataFrame, decided: Decided
) -> tuple[list[Row], list[Row]]:
    """All that `matching` needs to judge the payouts of these `amounts`, and those that were decided on.

    Payouts and credits of different amounts bear on each other only through a decision.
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
