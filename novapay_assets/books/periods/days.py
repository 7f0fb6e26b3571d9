"""The range of business days to which a command, a proof or a report is limited."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Self
from zoneinfo import ZoneInfo

from pyspark.sql import Column
from pyspark.sql import functions as F

from novapay_assets.books.periods.posting_periods import PERIOD
from novapay_assets.errors import UsageError
from novapay_assets.lake.snapshot import Snapshot


def is_period(text: str) -> bool:
    return re.fullmatch(PERIOD, text) is not None


@dataclass(frozen=True)
class Days:
    """A range of business days, including both ends."""

    first: date = date.min
    last: date = date.max

    def __post_init__(self) -> None:
        if self.first > self.last:
            raise UsageError(f"--from {self.first} is after --to {self.last}.")

    @classmethod
    def of(cls, period: str) -> Self:
        """Returns the days of a month such as 2026-03. Raises UsageError for any other text."""
        if not is_period(period):
            raise UsageError(f'"{period}" is not a period. Give a month, such as 2026-03.')
        year, month = map(int, period.split("-"))
        return cls(date(year, month, 1), date(year, month, calendar.monthrange(year, month)[1]))

    def __str__(self) -> str:
        first = "the first day" if self.first == date.min else self.first
        return f"from {first} to {'the last day' if self.last == date.max else self.last}"

    def include(self, day: Column | None = None) -> Column:
        """Returns whether `day`, by default `business_date`, is in the range. ALL_DAYS includes a null."""
        if self == ALL_DAYS:
            return F.lit(True)
        return (F.col("business_date") if day is None else day).between(self.first, self.last)


ALL_DAYS = Days()


def is_during(snapshot: Snapshot, days: Days, at: Column) -> Column:
    """Returns whether the time `at` falls on one of the days, in the business time zone."""
    # Comparing with two fixed times is faster than converting each row's time to a date.
    zone, within = ZoneInfo(snapshot.timezone), F.lit(True)
    if days.first > date.min:
        within &= at >= datetime.combine(days.first, time.min, zone)
    if days.last < date.max:
        within &= at <= datetime.combine(days.last, time.max, zone)
    return within


def may_be_in(snapshot: Snapshot, days: Days) -> Column:
    """Returns whether a record may belong to the days.

    A record with no readable date may belong to them if it arrived on or after the first of them.
    """
    at = F.col("transaction.transaction_date")
    arrived_since = is_during(snapshot, Days(first=days.first), F.col("arrived_at"))
    return F.when(at.isNull(), arrived_since).otherwise(is_during(snapshot, days, at))
