"""The proof's last step: the published marts against the books."""

from decimal import Decimal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.days import ALL_DAYS, Days
from novapay_assets.books.proof import Proof, prove_books
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.frames import collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.marts.definitions import books
from novapay_assets.marts.views import comparable_warehouse
from novapay_assets.marts.warehouse import Warehouse
from novapay_assets.settings import Home


def _totals(rows: DataFrame, days: Days, count: Column) -> dict[str, tuple[int, Decimal]]:
    key = F.col("currency") if "currency" in rows.columns else F.lit("all")
    sums = (
        rows.where(days.include())
        .groupBy(key.alias("key"))
        .agg(F.sum(count).alias("count"), F.sum("net_eur").alias("net_eur"))
    )
    return {row["key"]: (row["count"], row["net_eur"]) for row in collect(sums)}


def _mart_faults(warehouse: Warehouse, published: Snapshot, days: Days) -> list[str]:
    faults = []
    due = _totals(published.upto(SILVER), days, entries.sign())
    overall = {"all": tuple(map(sum, zip(*due.values(), strict=True)))} if due else {}
    for definition, count, expected in (
        (books.TRANSACTIONS, entries.sign(), due),
        (books.DAILY_TOTALS, F.col("transactions"), due),
        (books.MERCHANTS, F.col("transactions"), overall),
    ):
        found = _totals(warehouse.read(definition.mart), days, count)
        for key in sorted({*found, *expected}, key=str):
            if found.get(key) != expected.get(key):
                has, should = ("{} for {} EUR".format(*each.get(key, (0, 0))) for each in (found, expected))
                faults.append(f"{definition.mart.name}, {key}: {has}, where the books have {should}")
    return faults


def prove(home: Home, snapshot: Snapshot, days: Days = ALL_DAYS) -> Proof:
    """From the files to the marts. Those in BigQuery are read back by their own check."""
    proof = prove_books(snapshot, days)
    if not (warehouse := comparable_warehouse(home, snapshot)):
        return proof
    published = Snapshot(snapshot.commit_log, warehouse.cursor())
    return Proof(proof.rows, proof.faults + _mart_faults(warehouse, published, days), published.batch)
