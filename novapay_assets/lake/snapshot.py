"""The lake as it was known at one batch. Steps, marts, checks and tools all read through this."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake import scratch
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.clock import now
from novapay_assets.lake.schema import Table
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import FILES
from novapay_assets.settings import Kind


@dataclass(frozen=True)
class Snapshot:
    commit_log: CommitLog
    batch: int

    def __post_init__(self) -> None:
        # PySpark cannot build a Column until a session exists.
        _ = self.lake.engine

    @property
    def lake(self) -> Lake:
        return self.commit_log.lake

    @contextmanager
    def with_scratch(self) -> Iterator["Snapshot"]:
        """The same, with scratch space outside the lake: a reader holds no lock, and may not write there."""
        with scratch.temporary(self.lake) as lake:
            yield Snapshot(CommitLog(lake), self.batch)

    @property
    def before(self) -> "Snapshot":
        return Snapshot(self.commit_log, self.batch - 1)

    @property
    def timezone(self) -> str:
        return self.commit_log.batch(self.batch).config.timezone if self.batch else "UTC"

    def upto(self, table: Table, after: int = 0) -> DataFrame:
        """The table's rows up to this batch, or only those of batches after `after`."""
        return self.lake.read(table).where(F.col("batch").between(after + 1, self.batch))

    def in_batch(self, table: Table) -> DataFrame:
        """The rows of this batch alone."""
        return self.upto(table, after=self.batch - 1)

    # These ask no engine, so a step can skip a folder that never brought a file at no cost.

    @cached_property
    def _ingested(self) -> pa.Table:
        ingested = [("batch", "<=", self.batch), ("records", ">", 0)]
        return self.lake.arrow(FILES, ["kind", "feed", "batch"], ingested)

    def batches_with(self, kind: Kind) -> list[int]:
        """Those that brought records from a folder."""
        return self._ingested.filter(pc.field("kind") == kind)["batch"].unique().to_pylist()

    @cached_property
    def feeds(self) -> list[str]:
        return self._ingested.filter(pc.field("kind") == "transactions")["feed"].unique().to_pylist()

    def hours_since(self) -> dict[int, float]:
        """How long ago each batch started. Unlike the rest, it reads the wall clock, so no step may ask."""
        time = now()
        starts = self.commit_log.start_times(self.batch, until=time)
        return {batch: (time - start) / timedelta(hours=1) for batch, start in starts.items()}
