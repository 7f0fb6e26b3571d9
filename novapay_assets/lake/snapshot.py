"""The lake as it was known at one batch. Steps, marts, checks and tools all read through this."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake import scratch_lake
from novapay_assets.lake.batches import CommitLog, RetractedRange
from novapay_assets.lake.clock import now
from novapay_assets.lake.engine.frames import collect, id_hash, is_among
from novapay_assets.lake.schema import ID_HASH, Table
from novapay_assets.lake.store import Filter, Lake
from novapay_assets.lake.tables import FILES
from novapay_assets.settings import Kind

# Below this, reading all of a table's ids takes no longer than a further query.
FEW_ROWS = 1_000_000


def retracted_from(cut: Sequence[RetractedRange]) -> Column:
    """The file_id of the range that a row's `position` is in; null if it is in none."""
    position = F.col("position")
    return F.coalesce(*(F.when(position.between(each.first, each.last), each.file_id) for each in cut))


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
        with scratch_lake.temporary(self.lake) as lake:
            yield Snapshot(CommitLog(lake), self.batch)

    @property
    def before(self) -> "Snapshot":
        return Snapshot(self.commit_log, self.batch - 1)

    @property
    def timezone(self) -> str:
        return self.commit_log.batch(self.batch).config.timezone if self.batch else "UTC"

    def day_of(self, moment: datetime) -> date:
        """In the business time zone."""
        return moment.astimezone(ZoneInfo(self.timezone)).date()

    def upto(self, table: Table, after: int = 0) -> DataFrame:
        """The table's rows up to this batch, or only those of batches after `after`."""
        rows = self.lake.read(table, after).where(F.col("batch").between(after + 1, self.batch))
        return self.without_retracted(rows, table.folder) if table.folder else rows

    def with_ids(self, table: Table, ids: DataFrame, *also_in: str) -> DataFrame:
        """Some of `upto`, among which are all rows that have a `transaction_id` of `ids`.

        Random ids let no file be skipped, and take long to decode. So their hashes are searched first, and
        only the batches that have one are read. `also_in` are further columns, mostly null, to find them in.
        """
        rows = self.upto(table)
        delta = self.lake.delta(table) if table.name in self.lake.tables else None
        if not delta or delta.count() < FEW_ROWS:
            return rows
        sought = self.lake.compute_once(ids.select(id_hash().alias("sought")).distinct())
        stored = self.lake.as_stored(table).where(F.col("batch") <= self.batch)
        hashes = [stored.select("batch", F.col(ID_HASH.name).alias("sought"))]
        hashes += [
            stored.where(F.col(name).isNotNull()).select("batch", id_hash(name).alias("sought"))
            for name in also_in
        ]
        found = (sought.join(each, "sought").select("batch").distinct() for each in hashes)
        batches = {row["batch"] for each in found for row in collect(each)}
        return rows.where(is_among("batch", batches or [0]))

    def without_retracted(self, rows: DataFrame, *kinds: str) -> DataFrame:
        """The rows whose `position` is not that of a record of these folders that was taken back."""
        cut = [each for kind in kinds for each in self.retracted(kind)]
        return rows.where(retracted_from(cut).isNull()) if cut else rows

    def retracted_rows(self, table: Table, after: int = 0) -> DataFrame | None:
        """What `upto` leaves out, because a batch after `after` took it back. None if there can be none."""
        cut = self.retracted(table.folder or "", after)
        return self.lake.read(table).where(retracted_from(cut).isNotNull()) if cut else None

    def in_batch(self, table: Table) -> DataFrame:
        """The rows of this batch alone."""
        return self.upto(table, after=self.batch - 1)

    # These ask no engine, so a step can skip a folder that never brought a file at no cost.

    def has_rows(self, table: Table, *filters: Filter, after: int = 0) -> bool:
        """Whether a row of the batches after `after`, up to this one, passes the filters.

        Delta's statistics rule out most files, so a step can ask this before it plans a query.
        """
        in_range: list[Filter] = [("batch", ">", after), ("batch", "<=", self.batch)]
        return self.lake.arrow(table, ["batch"], [*in_range, *filters]).num_rows > 0

    def retracted(self, kind: str, after: int = 0) -> list[RetractedRange]:
        return [
            each
            for each in self.commit_log.retracted
            if each.kind == kind and after < each.batch <= self.batch
        ]

    @cached_property
    def _ingested(self) -> pa.Table:
        ingested = [("batch", "<=", self.batch), ("records", ">", 0)]
        return self.lake.arrow(FILES, ["kind", "feed", "batch", "has_references"], ingested)

    def batches_with(self, kind: Kind) -> list[int]:
        """Those that brought records from a folder, or took some back."""
        bringing = self._ingested.filter(pc.field("kind") == kind)["batch"].unique().to_pylist()
        return sorted({*bringing, *(each.batch for each in self.retracted(kind))})

    @property
    def shops(self) -> dict[str, str]:
        """By a provider's feed, the feed whose sales it settles."""
        return self.commit_log.batch(self.batch).config.shops if self.batch else {}

    @cached_property
    def feeds(self) -> list[str]:
        return self._ingested.filter(pc.field("kind") == "transactions")["feed"].unique().to_pylist()

    @cached_property
    def feeds_with_references(self) -> list[str]:
        """Those whose transactions can have a merchant_reference."""
        return self._ingested.filter(pc.field("has_references"))["feed"].unique().to_pylist()

    def first_batch_of(self, feed: str) -> int:
        return pc.min(self._ingested.filter(pc.field("feed") == feed)["batch"]).as_py()

    def hours_since(self) -> dict[int, float]:
        """How long ago each batch started. Unlike the rest, it reads the wall clock, so no step may ask."""
        time = now()
        starts = self.commit_log.start_times(self.batch, until=time)
        return {batch: (time - start) / timedelta(hours=1) for batch, start in starts.items()}
