"""The balances that a provider states, day by day.

A row leads from its balance less its change to its balance. A whole day's rows link up, and leave one loose
start and one loose end. That holds in whichever order a report lists them, also within one second.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books.entries import standing
from novapay_assets.lake.engine.frames import Row, collect, is_among
from novapay_assets.settlement.daily_movements import DAY

# A feed, a currency and a date.
Day = tuple[str, str, date]


@dataclass(frozen=True)
class StatedDay:
    opening: Decimal
    # The likeliest first. A day that ends where it began, all in one second, does not show which it is.
    closings: list[Decimal]
    # How often a row's balance does not follow from that of any other row.
    breaks: int
    # Its first record, by which it is accepted.
    record_id: str


def _loose_ends(entries: DataFrame) -> DataFrame:
    """The balances that a day may begin or end on. `loose` is 1 where rows lead to one and none leave it."""
    rows = standing(entries.where(F.col("stated_balance").isNotNull()))
    after, time = F.col("stated_balance"), F.col("transaction_date")
    is_after = F.col("side") == 1
    balances = (
        rows.withColumn("side", F.explode(F.array(F.lit(-1), F.lit(1))))
        .groupBy(
            "feed",
            F.col("settled_currency").alias("currency"),
            "business_date",
            F.when(is_after, after).otherwise(after - F.col("balance_change")).alias("balance"),
        )
        .agg(
            F.sum("side").alias("loose"),
            F.min(F.when(~is_after, time)).alias("first_left"),
            F.max(F.when(is_after, time)).alias("last_reached"),
            F.min("position").alias("position"),
            F.min_by("record_id", "position").alias("record_id"),
        )
    )
    day = Window.partitionBy(*DAY)
    is_first = F.col("first_left") == F.min("first_left").over(day)
    is_last = F.col("last_reached") == F.max("last_reached").over(day)
    is_round = F.max("loose").over(day) == 0
    is_kept = (F.col("loose") != 0) | (is_round & (is_first | is_last))
    first_record = F.first("record_id").over(day.orderBy("position"))
    marks = {"is_kept": is_kept, "is_first": is_first, "record_id": first_record}
    return balances.withColumns(marks).where("is_kept")


def _day(balances: list[Row]) -> StatedDay:
    # Money that passes through within a second leaves an account at rest, which is most often near zero.
    balances = sorted(balances, key=lambda row: (abs(row["balance"]), row["balance"]))
    starts = [row for row in balances if row["loose"] < 0] or [row for row in balances if row["is_first"]]
    ends = [row for row in balances if row["loose"] > 0] or balances
    return StatedDay(
        opening=min(starts, key=lambda row: row["first_left"])["balance"],
        closings=[row["balance"] for row in sorted(ends, key=lambda row: row["last_reached"], reverse=True)],
        breaks=max(sum(row["loose"] for row in ends) - 1, 0),
        record_id=balances[0]["record_id"],
    )


def stated_days(silver: DataFrame, days: list[Day]) -> dict[Day, StatedDay]:
    """At least these days, where their entries state a balance."""
    if not days:
        return {}
    feeds, _, dates = (sorted(set(each)) for each in zip(*days, strict=True))
    near = silver.where(is_among("business_date", dates) & F.col("feed").isin(feeds))
    found = defaultdict(list)
    for row in collect(_loose_ends(near)):
        found[row["feed"], row["currency"], row["business_date"]].append(row)
    return {day: _day(balances) for day, balances in found.items()}
