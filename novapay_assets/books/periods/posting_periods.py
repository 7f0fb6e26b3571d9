"""An entry is posted in the month of its date or, if that was closed, in the first open one after."""

from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import collect

PERIOD = r"^[12][0-9]{3}-(0[1-9]|1[0-2])$"
# Each closed period, with the batch that closed it.
Closes = Mapping[str, int]


def period_of(day: date) -> str:
    return day.isoformat()[:7]


def business_month() -> Column:
    return F.substring(F.col("business_date").cast("string"), 1, 7)


def next_month(day: date) -> date:
    return (day.replace(day=28) + timedelta(4)).replace(day=1)


def last_close(closes: Closes) -> Column:
    """The last closing batch before a row's own, or 0. Rows that share it saw the same months closed."""
    batches = sorted(set(closes.values()), reverse=True)
    return F.coalesce(*(F.when(F.col("batch") > each, each) for each in batches), F.lit(0)).cast("long")


def posted_on(day: date, last_close: int, closes: Closes) -> date:
    """A late row is posted on the first day of its month."""
    while closes.get(period_of(day), last_close + 1) <= last_close:
        day = next_month(day)
    return day


def total(silver: DataFrame, period: str, closes: Closes, of: str = "net_eur") -> Decimal:
    """What is posted in the period. With no closes, what is dated in it."""
    first = F.lit(f"{period}-01").cast("date")
    candidates = silver.where(F.col("business_date") <= F.last_day(first))
    if not any(closed < period for closed in closes):
        candidates = candidates.where(F.col("business_date") >= first)
    days = candidates.groupBy("business_date", last_close(closes).alias("last_close")).agg(
        F.sum(of).alias("sum")
    )
    posted = (
        day["sum"] or 0
        for day in collect(days)
        if period_of(posted_on(day["business_date"], day["last_close"], closes)) == period
    )
    return Decimal("0.00") + sum(posted)
