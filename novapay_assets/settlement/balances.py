"""What each provider owes, day by day: as the books compute it, and as the provider states it.

`mart_balances` publishes the computed balances, and the `reports_add_up` check compares the two.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import groupby
from operator import itemgetter

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books.entries import without_reversed
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.engine.frames import Row, collect, is_among
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.daily_movements import DAY, LINES, movements_at

day_of = itemgetter(*DAY)


def accounts_at(snapshot: Snapshot, *, keep: bool = False) -> list[list[Row]]:
    """Returns each provider account as its daily movements, in date order, with `opening` and `closing`.

    With `keep`, the movements are cached, so that the next call reads only newer batches.
    """
    # A shop's own feed owes nothing, even for sales from before `settles` named its provider.
    shops = set(snapshot.shops.values())
    movements = (day for day in movements_at(snapshot, keep=keep).to_pylist() if day["feed"] not in shops)
    accounts = [list(days) for _, days in groupby(movements, itemgetter("feed", "currency"))]
    for days in accounts:
        balance = Decimal(0)
        for day in days:
            day["opening"] = balance
            day["closing"] = balance = balance + sum(day[line] for line in LINES)

    first_stating_days = [next((day for day in days if day["stated_balances"]), None) for days in accounts]
    stated = (
        stated_days(snapshot.upto(SILVER), [day_of(day) for day in first_stating_days if day])
        if any(first_stating_days)
        else {}
    )
    for days, first in zip(accounts, first_stating_days, strict=True):
        if first:
            # The first stated balance shows what the provider owed before its first file.
            brought_forward = stated[day_of(first)].opening - first["opening"]
            for day in days:
                day["opening"] += brought_forward
                day["closing"] += brought_forward
    return accounts


# One day of one account: a feed, a currency and a date.
Day = tuple[str, str, date]


@dataclass(frozen=True)
class StatedDay:
    """The opening and closing balance that a provider's running balances imply for one day."""

    opening: Decimal
    # The possible closing balances, most likely first. There are several if the day has a break, or if it
    # ends where it began and its rows share a second, so that their order is unknown.
    closings: list[Decimal]
    # How many times a row's balance does not follow from that of any other row.
    breaks: int
    # The day's first record. `novapay accept` identifies the day by it.
    record_id: str


def _unlinked_balances(entries: DataFrame) -> DataFrame:
    """Returns the balances on which each day may have opened or closed.

    Each row's opening balance plus its movement equals its closing balance, which is the next row's opening
    balance. A complete day's rows therefore form a chain, with one unlinked start and one unlinked end. This
    holds in whatever order a report lists the rows, even within one second.

    `net_links` is the number of rows that close on a balance, less the number that open on it: -1 at the
    start of a chain and 1 at its end. On a day that ends where it began it is 0 everywhere, so times decide.
    """
    rows = without_reversed(entries.where(F.col("stated_balance").isNotNull()))
    after, time = F.col("stated_balance"), F.col("transaction_date")
    is_closing = F.col("side") == 1
    balances = (
        rows.withColumn("side", F.explode(F.array(F.lit(-1), F.lit(1))))
        .groupBy(
            "feed",
            F.col("settled_currency").alias("currency"),
            "business_date",
            F.when(is_closing, after).otherwise(after - F.col("balance_change")).alias("balance"),
        )
        .agg(
            F.sum("side").alias("net_links"),
            F.min(F.when(~is_closing, time)).alias("first_opened_at"),
            F.max(F.when(is_closing, time)).alias("last_closed_at"),
            F.min("position").alias("position"),
            F.min_by("record_id", "position").alias("record_id"),
        )
    )
    day = Window.partitionBy(*DAY)
    is_first = F.col("first_opened_at") == F.min("first_opened_at").over(day)
    is_last = F.col("last_closed_at") == F.max("last_closed_at").over(day)
    ends_where_it_began = F.max("net_links").over(day) == 0
    is_kept = (F.col("net_links") != 0) | (ends_where_it_began & (is_first | is_last))
    first_record = F.first("record_id").over(day.orderBy("position"))
    flags = {"is_kept": is_kept, "is_first": is_first, "record_id": first_record}
    return balances.withColumns(flags).where("is_kept")


def _stated_day(balances: list[Row]) -> StatedDay:
    # When times cannot decide, prefer the balance nearest zero. Money that comes in and goes out within one
    # second usually leaves an account close to empty.
    balances = sorted(balances, key=lambda row: (abs(row["balance"]), row["balance"]))
    starts = [row for row in balances if row["net_links"] < 0] or [row for row in balances if row["is_first"]]
    ends = [row for row in balances if row["net_links"] > 0] or balances
    return StatedDay(
        opening=min(starts, key=lambda row: row["first_opened_at"])["balance"],
        closings=[
            row["balance"] for row in sorted(ends, key=lambda row: row["last_closed_at"], reverse=True)
        ],
        breaks=max(sum(row["net_links"] for row in ends) - 1, 0),
        record_id=balances[0]["record_id"],
    )


def stated_days(silver: DataFrame, days: list[Day]) -> dict[Day, StatedDay]:
    """Returns the stated balances of these days, where there are any. Other days may be included."""
    if not days:
        return {}
    feeds, _, dates = (sorted(set(each)) for each in zip(*days, strict=True))
    on_these_days = silver.where(is_among("business_date", dates) & F.col("feed").isin(feeds))
    found = defaultdict(list)
    for row in collect(_unlinked_balances(on_these_days)):
        found[row["feed"], row["currency"], row["business_date"]].append(row)
    return {day: _stated_day(balances) for day, balances in found.items()}
