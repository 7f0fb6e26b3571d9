"""The business days that a tool looks at."""

import calendar
import re
from dataclasses import dataclass
from datetime import date
from typing import Self

from pyspark.sql import Column
from pyspark.sql import functions as F

from novapay_assets.books.periods.posting_periods import PERIOD
from novapay_assets.errors import UsageError


def is_period(text: str) -> bool:
    return re.fullmatch(PERIOD, text) is not None


@dataclass(frozen=True)
class Days:
    """Both ends are included."""

    first: date = date.min
    last: date = date.max

    def __post_init__(self) -> None:
        if self.first > self.last:
            raise UsageError(f"--from {self.first} is after --to {self.last}.")

    @classmethod
    def of(cls, period: str) -> Self:
        if not is_period(period):
            raise UsageError(f'"{period}" is no period. Give a month, such as 2026-03.')
        year, month = map(int, period.split("-"))
        return cls(date(year, month, 1), date(year, month, calendar.monthrange(year, month)[1]))

    def __str__(self) -> str:
        first = "the first day" if self.first == date.min else self.first
        return f"from {first} to {'the last day' if self.last == date.max else self.last}"

    def include(self, day: Column | None = None) -> Column:
        """Whether `day`, by default `business_date`, is among these. ALL_DAYS includes a null too."""
        if self == ALL_DAYS:
            return F.lit(True)
        return (F.col("business_date") if day is None else day).between(self.first, self.last)


ALL_DAYS = Days()
