"""The proof's last step: the published marts against the books."""

from dataclasses import replace
from decimal import Decimal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.audit.proof import Proof, prove_books
from novapay_assets.books.periods.days import ALL_DAYS, Days
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.engine.frames import collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.marts.definitions import MARTS, books, settlement
from novapay_assets.marts.views import comparable_warehouse
from novapay_assets.marts.warehouse import Warehouse
from novapay_assets.settings import Home


def _totals(rows: DataFrame, days: Days, count: Column) -> dict[str, tuple[int, Decimal, Decimal]]:
    key = F.col("currency") if "currency" in rows.columns else F.lit("all")
    sums = (
        rows.where(days.include())
        .groupBy(key.alias("key"))
        .agg(
            F.sum(count).alias("count"), F.sum("net_eur").alias("net_eur"), F.sum("fee_eur").alias("fee_eur")
        )
    )
    return {row["key"]: (row["count"], row["net_eur"], row["fee_eur"]) for row in collect(sums)}


def _mart_faults(warehouse: Warehouse, published: Snapshot, days: Days) -> list[str]:
    faults = []
    due = _totals(published.upto(SILVER), days, entries.transactions())
    overall = {"all": tuple(map(sum, zip(*due.values(), strict=True)))} if due else {}
    for definition, count, expected in (
        (books.TRANSACTIONS, entries.transactions(), due),
        (books.DAILY_TOTALS, F.col("transactions"), due),
        (books.MERCHANTS, F.col("transactions"), overall),
    ):
        found = _totals(warehouse.read(definition.mart), days, count)
        for key in sorted({*found, *expected}, key=str):
            if found.get(key) != expected.get(key):
                has, should = (
                    "{} for {} EUR, and {} of fees".format(*each.get(key, (0, 0, 0)))
                    for each in (found, expected)
                )
                faults.append(f"{definition.mart.name}, {key}: {has}, where the books have {should}")
    return faults


def _by_account(rows: DataFrame, days: Days, currency: str, change: Column) -> dict[str, Decimal]:
    sums = rows.where(days.include()).groupBy("feed", currency).agg(F.sum(change).alias("change"))
    return {f"feed {row['feed']}, {row[currency]}": row["change"] for row in collect(sums) if row["change"]}


def _balance_faults(warehouse: Warehouse, published: Snapshot, days: Days) -> list[str]:
    mart, silver = settlement.BALANCES.mart, published.upto(SILVER)
    owing = silver.where(~F.col("feed").isin(*published.shops.values(), ""))
    due = _by_account(owing, days, "settled_currency", F.col("balance_change"))
    found = _by_account(warehouse.read(mart), days, "currency", F.col("closing") - F.col("opening"))
    return [
        f"{mart.name}, {key}: it moves by {found.get(key, 0)}, and the books by {due.get(key, 0)}"
        for key in sorted({*found, *due})
        if found.get(key) != due.get(key)
    ]


def prove(home: Home, snapshot: Snapshot, days: Days = ALL_DAYS) -> Proof:
    """From the files to the marts. Those in BigQuery are read back by their own check."""
    proof = prove_books(snapshot, days)
    warehouse = comparable_warehouse(home, snapshot)
    # Marts that an older version published lack columns, until the next pass fills them again.
    if not warehouse or not warehouse.has([each.mart for each in MARTS]):
        return proof
    published = Snapshot(snapshot.commit_log, warehouse.cursor())
    faults = _mart_faults(warehouse, published, days) + _balance_faults(warehouse, published, days)
    return replace(proof, faults=proof.faults + faults, marts_at=published.batch)
