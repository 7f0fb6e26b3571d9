"""What a check is given, and what it answers. A check reads back what was stored, and names what is wrong."""

from dataclasses import dataclass, field
from typing import Literal

from pyspark.sql import Column, DataFrame

from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settings import Home

# How many offenders a finding names.
NAMED = 10


@dataclass(frozen=True)
class Finding:
    passed: bool
    summary: str
    severity: Literal["warn", "error"] = "warn"
    offenders: list[str] = field(default_factory=list)
    # What to run or do when it has failed.
    remedy: str = ""
    figures: dict[str, int | float | str] = field(default_factory=dict)
    # Of a check that reports events: those of the last day that it has reported before.
    earlier: list[str] = field(default_factory=list)

    @property
    def is_repeat(self) -> bool:
        return bool(self.earlier) and not self.offenders


@dataclass(frozen=True)
class CheckContext:
    """What a check looks at."""

    home: Home
    commit_log: CommitLog
    # The batches up to this one need no further look.
    seen: int

    def after(self, step: str) -> Snapshot:
        return Snapshot(self.commit_log, self.commit_log.cursor(step))


def first_and_count(offenders: DataFrame, *order: str | Column) -> tuple[list[Row], int]:
    """The rows to name, and how many there are in all. Only a full list costs a second query."""
    first = collect(offenders.orderBy(*order).limit(NAMED))
    return first, offenders.count() if len(first) == NAMED else len(first)
