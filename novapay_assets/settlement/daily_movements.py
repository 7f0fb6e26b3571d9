"""Sums the entries of silver into daily movements for each provider account.

An account is one feed's money in one settled currency. `balances.py` turns the movements into balances.
"""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.entries import sign
from novapay_assets.books.tables import SILVER
from novapay_assets.ingestion.values.transaction_types import TYPES
from novapay_assets.lake.cached_aggregates import CachedAggregate
from novapay_assets.lake.engine.frames import aggregated
from novapay_assets.lake.schema import COUNT, DATE, TEXT, TOTAL
from novapay_assets.lake.snapshot import Snapshot

DAY = ("feed", "currency", "business_date")
# The amount columns of `mart_balances`, such as payments, refunds and fees.
LINES = tuple(dict.fromkeys(each.balance_line for each in TYPES.values()))
# Two counts of a day's unreversed entries, each with the column that an entry must have to be counted: those
# that state a running balance, and those whose net is not their gross less their fee.
_COUNTS = {"stated_balances": "stated_balance", "net_differences": "net_difference"}
_MOVEMENTS = CachedAggregate(
    "moves",
    pa.schema(
        [
            *zip(DAY, (TEXT, TEXT, DATE), strict=True),
            *((line, TOTAL) for line in LINES),
            *((name, COUNT) for name in _COUNTS),
            ("last_batch", COUNT),
        ]
    ),
)


def _amount_on_line(line: str) -> Column:
    """Returns what an entry adds to `line`: its amount goes to its type's line, and its fee to `fees`."""
    types = [name for name, each in TYPES.items() if each.balance_line == line]
    amount = F.when(F.col("type").isin(types), F.col("balance_change") + F.col("provider_fee")).otherwise(0)
    return amount - F.col("provider_fee") if line == "fees" else amount


def _sum_by_day(entries: DataFrame) -> DataFrame:
    return (
        entries.where(F.col("counts_in") != "sales")
        .groupBy("feed", F.col("settled_currency").alias("currency"), "business_date")
        .agg(
            *(F.sum(_amount_on_line(line)).alias(line) for line in LINES),
            *(
                F.sum(F.when(F.col(stated).isNotNull(), sign()).otherwise(0)).alias(name)
                for name, stated in _COUNTS.items()
            ),
            F.max("batch").alias("last_batch"),
        )
    )


def movements_at(snapshot: Snapshot, *, keep: bool = False) -> pa.Table:
    """Returns a row for each account and day that has entries, sorted by account and date.

    With `keep`, the result is cached, so that the next call reads only newer batches.
    """
    movements, after = _MOVEMENTS.recall(snapshot)
    if after < snapshot.batch:
        new = _sum_by_day(snapshot.upto(SILVER, after)).toArrow().cast(_MOVEMENTS.schema)
        totals = [*((name, "sum") for name in (*LINES, *_COUNTS)), ("last_batch", "max")]
        movements = aggregated(pa.concat_tables([movements, new]), list(DAY), *totals)
        movements = movements.cast(_MOVEMENTS.schema).sort_by([(name, "ascending") for name in DAY])
        if keep:
            _MOVEMENTS.keep(snapshot, movements)
    return movements
