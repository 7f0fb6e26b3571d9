"""What a check is. It reads back what was stored, and names what is wrong."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from pyspark.sql import DataFrame

from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.schema import Table
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Lake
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


@dataclass(frozen=True)
class CheckContext:
    """What a check looks at."""

    home: Home
    commit_log: CommitLog
    # The last batch that this check saw in a pass. News is what came after it, and is told once.
    seen: int

    def after(self, step: str) -> Snapshot:
        return Snapshot(self.commit_log, self.commit_log.cursor(step))


@dataclass(frozen=True)
class Check:
    asset: str
    look: Callable[[CheckContext], Finding]
    # Time alone can break it, so it also runs on a schedule.
    timed: bool = False
    # It reports what is new since it last ran, so passing again is no recovery.
    news: bool = False
    # Only a write to this table can break it, so one pass holds for as long as the table's version does.
    guards: Table | None = None

    def proof_of_pass(self, lake: Lake) -> dict[str, str]:
        """What to note once it has passed; nothing, if it must always look."""
        if not (self.guards and lake.exists):
            return {}
        delta = lake.delta(self.guards)
        return {f"{self.name} passed": f"{delta.metadata().id} {delta.version()}"}

    def find(self, context: CheckContext, noted: dict[str, Any]) -> Finding:
        proof = self.proof_of_pass(context.commit_log.lake)
        if proof and proof.items() <= noted.items():
            return Finding(True, "its table has not changed since it last passed")
        return self.look(context)

    @property
    def name(self) -> str:
        return self.look.__name__

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.look) or "").split())


def first_and_count(offenders: DataFrame, order: str) -> tuple[list[Row], int]:
    """The rows to name, and how many there are in all. Only a full list costs a second query."""
    first = collect(offenders.orderBy(order).limit(NAMED))
    return first, offenders.count() if len(first) == NAMED else len(first)
