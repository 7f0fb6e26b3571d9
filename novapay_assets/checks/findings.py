"""A finding: what a check reports after it has read back what was stored."""

from dataclasses import dataclass, field
from typing import Literal

from pyspark.sql import Column, DataFrame

from novapay_assets.lake.engine.frames import Row, collect

# A finding lists at most this many offenders.
NAMED = 10


@dataclass(frozen=True)
class Finding:
    passed: bool
    summary: str
    severity: Literal["warn", "error"] = "warn"
    # One line for each record, file or feed that made the check fail.
    offenders: list[str] = field(default_factory=list)
    # What to do about the failure. If this is empty, the check's declared remedy is used.
    remedy: str = ""
    # Numbers for Dagster's UI to show and plot.
    figures: dict[str, int | float | str] = field(default_factory=dict)
    # For a check that reports events: the events that it reported before and that have not yet expired.
    earlier: list[str] = field(default_factory=list)

    @property
    def is_repeat(self) -> bool:
        """Whether the check fails only because of events that were reported before."""
        return bool(self.earlier) and not self.offenders


def first_and_count(offenders: DataFrame | None, *order: str | Column) -> tuple[list[Row], int]:
    """Returns the first rows to list, and the number of all rows. Only a full list costs a second query."""
    if offenders is None:
        return [], 0
    first = collect(offenders.orderBy(*order).limit(NAMED))
    return first, offenders.count() if len(first) == NAMED else len(first)
