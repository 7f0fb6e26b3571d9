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

from novapay_assets.lake import overlay, tables
from novapay_assets.lake.batches import Journal
from novapay_assets.lake.clock import now
from novapay_assets.lake.frames import Row
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables.bronze import PARSED
from novapay_assets.lake.tables.schema import Table
from novapay_assets.landing import voids
from novapay_assets.payments import customers, labels, quarantine, reference
from novapay_assets.settings import Kind


@dataclass(frozen=True)
class Known:
    journal: Journal
    batch: int

    def __post_init__(self) -> None:
        # PySpark cannot build a Column until a session exists.
        _ = self.lake.engine

    @property
    def lake(self) -> Lake:
        return self.journal.lake

    @contextmanager
    def aside(self) -> Iterator["Known"]:
        """The same, with scratch space outside the lake: a reader holds no lock, and may not write there."""
        with overlay.temporary(self.lake) as lake:
            yield Known(Journal(lake), self.batch)

    @property
    def before(self) -> "Known":
        return Known(self.journal, self.batch - 1)

    @property
    def timezone(self) -> str:
        return self.journal.batch(self.batch).config.timezone if self.batch else "UTC"

    def facts(self, table: Table, after: int = 0) -> DataFrame:
        """The table's rows up to this batch, or only those of batches after `after`."""
        return self.lake.read(table).where(F.col("batch").between(after + 1, self.batch))

    def brought(self, table: Table) -> DataFrame:
        """The rows of this batch alone."""
        return self.facts(table, after=self.batch - 1)

    def records(self, kind: Kind) -> DataFrame:
        """This batch's bronze records from one folder."""
        return self.brought(tables.BRONZE).where(F.col("kind") == kind)

    def usable(self, kind: Kind) -> DataFrame:
        """The values of those that can be used, flat."""
        usable = self.records(kind).where(F.col("problem").isNull())
        return usable.select(f"{PARSED[kind].name}.*", "position", "arrived_at")

    def merchants(self) -> DataFrame:
        return reference.latest(self.facts(tables.MERCHANTS), ["merchant_id"])

    def customer_scd2(self, named: DataFrame | None = None) -> DataFrame:
        """Of all customers, or of those whose `customer_id` is named."""
        changes = self.facts(tables.CUSTOMER_CHANGES)
        return customers.intervals(changes.join(named, "customer_id", "left_semi") if named else changes)

    def with_feed(self, stated: DataFrame, scored: DataFrame | None = None) -> DataFrame:
        """Labels, each with the feed that it is about, going by the stored scores or by these."""
        if len(self.feeds) == 1:
            return stated.withColumn("feed", F.coalesce("feed", F.lit(self.feeds[0])))
        if stated.where(F.col("feed").isNull()).isEmpty():
            return stated
        return labels.with_feed(stated, scored or self.facts(tables.RISK_SCORES))

    def standing_labels(self, stated: DataFrame) -> DataFrame:
        """Of these labels, each transaction's latest."""
        return labels.standing(self.with_feed(stated))

    def quarantine(self) -> DataFrame:
        return quarantine.state(self.facts(tables.QUARANTINE_EVENTS))

    def open_records(self) -> DataFrame:
        """The last event of each record that is still held."""
        return quarantine.open_records(self.facts(tables.QUARANTINE_EVENTS))

    # The rest runs no query, so what never came costs nothing.

    @cached_property
    def _ingested(self) -> pa.Table:
        ingested = [("batch", "<=", self.batch), ("records", ">", 0)]
        return self.lake.arrow(tables.FILES, ["kind", "feed", "batch"], ingested)

    def batches_with(self, kind: Kind) -> list[int]:
        """Those that brought records from a folder."""
        return self._ingested.filter(pc.field("kind") == kind)["batch"].unique().to_pylist()

    @cached_property
    def feeds(self) -> list[str]:
        return self._ingested.filter(pc.field("kind") == "transactions")["feed"].unique().to_pylist()

    def _applied(self, action: str, column: str) -> list[Row]:
        applied = [("action", "=", action), ("applied", "=", True), ("batch", "<=", self.batch)]
        return self.lake.arrow(tables.DECISIONS, [column, "batch"], applied).drop_null().to_pylist()

    def hours_since(self) -> dict[int, float]:
        """How long ago each batch started. Unlike the rest, it reads the wall clock, so no step may ask."""
        time = now()
        starts = self.journal.start_times(self.batch, until=time)
        return {batch: (time - start) / timedelta(hours=1) for batch, start in starts.items()}

    def closes(self) -> dict[str, int]:
        """Each closed period, with the batch that closed it."""
        return {row["period"]: row["batch"] for row in self._applied("close", "period")}

    def unvoided_files(self) -> list[Row]:
        """The transactions files whose records stand, oldest first."""
        voided = {row["file_id"] for row in self._applied("void", "file_id")}
        ingested = [("kind", "=", "transactions"), ("status", "=", "ingested"), ("batch", "<=", self.batch)]
        files = self.lake.arrow(tables.FILES, voids.COLUMNS, ingested)
        in_order = files.sort_by([("batch", "ascending"), ("path", "ascending")]).to_pylist()
        return [file for file in in_order if file["file_id"] not in voided]
