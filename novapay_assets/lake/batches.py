"""The batch protocol, which carries all three promises.

A step takes batches one at a time. It reads its inputs as of the batch, replaces that batch's rows in its
tables, and commits last. The rows are on the disk by then, and only the commit makes them exist. So a step
that is stopped at any point, by a kill or a power cut, is simply run again.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from novapay_assets.lake.clock import in_order, now
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.schema import POSITIONS_PER_BATCH, Table
from novapay_assets.lake.store import Filter, Lake
from novapay_assets.lake.tables import BATCHES, COMMITS, FILES
from novapay_assets.settings import Settings

# In a backlog, a step that takes longer than this over a batch shows its progress.
_SLOW_SECONDS = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    """A row of `batches`."""

    batch: int
    started_at: datetime
    kinds: list[str]
    records: int
    settings: str
    currencies: list[str]
    policy: str
    policy_version: str
    version: str
    rules: list[str]
    types: list[str]
    columns: list[str]
    features: list[str]
    reader_since: int
    format: int
    caseless: list[str]

    @cached_property
    def config(self) -> Settings:
        return Settings.from_stored(self.settings)

    def reads_like(self, other: "Batch") -> bool:
        """If not, the later of the two may read a held record otherwise."""
        return (self.config, self.types, self.columns) == (other.config, other.types, other.columns)

    @property
    def first_position(self) -> int:
        return self.batch * POSITIONS_PER_BATCH


@dataclass(frozen=True)
class Step:
    """Which steps it follows is not stated here: that is the graph of the assets, in `defs`."""

    name: str
    # Those that it writes.
    tables: tuple[Table, ...]
    apply: Callable[["CommitLog", Batch], None]


class RetractedRange(NamedTuple):
    """A range of one file's records, which turned out to be of an upload that was cut."""

    kind: str
    # The batch that took them back.
    batch: int
    file_id: str
    first: int
    last: int


class CommitLog:
    """A lake's batches and commits: as they stood when first asked for, plus those made through it."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self._batches: dict[int, Batch] = {}
        # The stored start of each batch, from the first.
        self._stamps: list[datetime] = []
        # Commits that wait to be stored with the next.
        self._waiting: list[Row] = []
        self._retracted: tuple[int, list[RetractedRange]] = 0, []

    @cached_property
    def _cursors(self) -> dict[str, int]:
        self.lake.catch_up()
        last = self.lake.arrow(COMMITS, ["step", "batch"]).group_by("step").aggregate([("batch", "max")])
        return dict(zip(last["step"].to_pylist(), last["batch_max"].to_pylist(), strict=True))

    def cursor(self, step: str) -> int:
        """The last batch that the step has committed; 0 before the first."""
        return max(self._cursors.get(step, 0), self.lake.contents.steps.get(step, 0))

    @property
    def head(self) -> int:
        """The last whole batch: all of the lake's steps have committed it."""
        return min(map(self.cursor, self.lake.contents.steps), default=0)

    def behind(self, steps: Iterable[str]) -> list[str]:
        """Those of the steps that have a batch left to take."""
        return [step for step in steps if self.cursor(step) < self.cursor("bronze")]

    def batch(self, number: int) -> Batch:
        if number not in self._batches:
            # Steps go forwards, and look one batch back.
            near = [("batch", ">=", number - 1), ("batch", "<=", min(number + 100, self.cursor("bronze")))]
            rows = self.lake.arrow(BATCHES, filters=near).to_pylist()
            self._batches |= {row["batch"]: Batch(**row) for row in rows}
        return self._batches[number]

    def kinds(self, after: int, upto: int) -> set[str]:
        """The landing folders from which these batches brought records."""
        return {kind for number in range(after + 1, upto + 1) for kind in self.batch(number).kinds}

    @property
    def retracted(self) -> list[RetractedRange]:
        if (upto := self.cursor("bronze")) != self._retracted[0]:
            taking: list[Filter] = [("batch", "<=", upto), ("taken_back", ">", 0)]
            files = (
                self.lake.arrow(FILES, ["kind", "batch", "takes_back"], taking).sort_by("batch").to_pylist()
            )
            ranges = [
                RetractedRange(file["kind"], file["batch"], **each)
                for file in files
                for each in file["takes_back"]
            ]
            self._retracted = upto, ranges
        return self._retracted[1]

    def start_times(self, upto: int, until: datetime | None = None) -> dict[int, datetime]:
        """When each batch started, going by its neighbours where the host's clock was wrong."""
        if len(self._stamps) < upto:
            rows = self.lake.arrow(BATCHES, ["batch", "started_at"], [("batch", "<=", upto)])
            self._stamps = rows.sort_by("batch")["started_at"].to_pylist()
        return dict(enumerate(in_order(self._stamps[:upto], until), start=1))

    @property
    def last(self) -> Batch | None:
        """The last batch that bronze has committed."""
        return self.batch(number) if (number := self.cursor("bronze")) else None

    def commit(self, step: str, upto: int) -> None:
        self.lake.assert_writer()
        self.lake.sync()
        self.record(step, upto)

    def record(self, step: str, upto: int) -> None:
        """Commits for a step that runs under a lock of its own, as publication does."""
        self._note(step, upto)
        self.flush()

    def _note(self, step: str, upto: int) -> None:
        finished_at = now()
        numbers = range(self.cursor(step) + 1, upto + 1)
        self._waiting += [{"step": step, "batch": n, "finished_at": finished_at} for n in numbers]
        self._cursors[step] = max(upto, self.cursor(step))

    def flush(self) -> None:
        rows, self._waiting = self._waiting, []
        self.lake.add_commits(rows)

    def advance(self, step: Step, needs: Collection[str]) -> None:
        """Takes the step as far as those that it needs have gone. The caller ends with `flush`.

        Most steps write nothing in most batches. Their commits go with the next: a lost one costs nothing.
        """
        ready = min(map(self.cursor, needs))
        for batch in map(self.batch, range(self.cursor(step.name) + 1, ready + 1)):
            started, writes = time.monotonic(), self.lake.writes
            with self.lake.scratch():
                step.apply(self, batch)
            if self.lake.writes == writes:
                self._note(step.name, batch.batch)
            else:
                self.commit(step.name, batch.batch)
            if time.monotonic() - started > _SLOW_SECONDS and self.cursor("bronze") > self.head + 1:
                log.info("%s: batch %d of %d is done", step.name, batch.batch, self.cursor("bronze"))
