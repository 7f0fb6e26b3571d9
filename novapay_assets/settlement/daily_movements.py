"""What moved each account on each day. An account is a feed's money in one settled currency."""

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
LINES = tuple(dict.fromkeys(each.balance_line for each in TYPES.values()))
# The standing entries that state a balance, and those whose own figures disagree.
_COUNTS = {"stating": "stated_balance", "miscounted": "net_difference"}
_MOVES = CachedAggregate(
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


def _line(line: str) -> Column:
    """A row's amount goes to the line of its type, and its fee to `fees`."""
    kinds = [name for name, each in TYPES.items() if each.balance_line == line]
    amount = F.when(F.col("type").isin(kinds), F.col("balance_change") + F.col("provider_fee")).otherwise(0)
    return amount - F.col("provider_fee") if line == "fees" else amount


def by_day(entries: DataFrame) -> DataFrame:
    return (
        entries.where(F.col("counts_in") != "sales")
        .groupBy("feed", F.col("settled_currency").alias("currency"), "business_date")
        .agg(
            *(F.sum(_line(line)).alias(line) for line in LINES),
            *(
                F.sum(F.when(F.col(stated).isNotNull(), sign()).otherwise(0)).alias(name)
                for name, stated in _COUNTS.items()
            ),
            F.max("batch").alias("last_batch"),
        )
    )


def moves_at(snapshot: Snapshot, *, keep: bool = False) -> pa.Table:
    """A row for each account and day that has entries, in order. `keep` spares the next call the past."""
    moves, after = _MOVES.recall(snapshot)
    if after < snapshot.batch:
        new = by_day(snapshot.upto(SILVER, after)).toArrow().cast(_MOVES.schema)
        totals = [*((name, "sum") for name in (*LINES, *_COUNTS)), ("last_batch", "max")]
        moves = aggregated(pa.concat_tables([moves, new]), list(DAY), *totals)
        moves = moves.cast(_MOVES.schema).sort_by([(name, "ascending") for name in DAY])
        if keep:
            _MOVES.keep(snapshot, moves)
    return moves
