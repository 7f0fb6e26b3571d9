"""A lake's Delta tables: opening, reading and writing. When a write counts is up to `batches`."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, Schema, write_deltalake
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from novapay_assets.errors import NovapayError
from novapay_assets.lake import catalog, damage, durability, engines, shapes, state_cache
from novapay_assets.lake.catalog import Layout
from novapay_assets.lake.frames import Row, conform, in_background, spark_schema
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage import OWN, open_folder
from novapay_assets.lake.tables import COMMITS
from novapay_assets.settings import Home, Settings

Filter = tuple[str, str, Any]

# All the other tables can be made again from these.
SOURCES = ("batches", "commits", "files", "bronze")
# Written anew by each rebuild.
GENERATION = f"{OWN}/generation"
# Every Delta commit of ours carries this, so that another writer's stands out.
SIGNATURE = "novapay"
SIGNED = CommitProperties(custom_metadata={"userMetadata": SIGNATURE})
# The columns by which reads skip files. Statistics on the rest would only swell the log.
_SKIPPED_BY = (
    "batch",
    "entered_batch",
    "position",
    "kind",
    "business_date",
    "rate_date",
    "transaction_id",
    "role",
    "labelled_at",
)


def create_table(url: str, table: Table) -> None:
    """By path, at protocol (1, 2), which every engine can write."""
    indexed = ",".join(name for name in _SKIPPED_BY if name in table.names) or table.names[0]
    DeltaTable.create(
        url,
        table.schema,
        mode="ignore",
        description=table.description,
        configuration={
            "delta.dataSkippingStatsColumns": indexed,
            # Upkeep cuts the log and deletes files. So no write looks, and checkpoints stay small.
            "delta.enableExpiredLogCleanup": "false",
            "delta.deletedFileRetentionDuration": "interval 5 minutes",
        },
        commit_properties=SIGNED,
    )


def _widen(delta: DeltaTable, table: Table) -> None:
    """Adds the declared columns that the stored table lacks. No file is rewritten."""
    if added := shapes.lacking(table.columns, shapes.stored_schema(delta)):
        delta.alter.add_columns(Schema.from_arrow(pa.schema(added)).fields, commit_properties=SIGNED)


def _remedy(name: str) -> str:
    if name in SOURCES:
        return "Restore the lake from a backup."
    return "`novapay rebuild` makes it again from bronze."


def sql_list(values: Sequence[Any]) -> str:
    """Numbers or dates, as the list of an IN. Never a provider's text."""
    return ", ".join(str(value) if isinstance(value, int) else f"'{value:%Y-%m-%d}'" for value in values)


def of_batches(after: int, upto: int) -> list[Filter]:
    """For `Lake.arrow`."""
    return [("batch", ">", after), ("batch", "<=", upto)]


class Lake:
    def __init__(self, url: str, settings: Settings) -> None:
        self.url = url
        self.folder = open_folder(url)
        self._settings = settings
        self._opened: dict[str, DeltaTable] = {}
        self._scratch = f"{OWN}/scratch"
        self._assert_held: Callable[[], None] | None = None
        self.contents = catalog.read(self.folder)

    @classmethod
    def of(cls, home: Home) -> Self:
        return cls(home.lake, home.settings)

    @classmethod
    def for_reading(cls, home: Home) -> Self:
        """On the embedded engine, whichever wrote it: that starts in a second, and reads them all."""
        return cls(home.lake, home.settings.model_copy(update={"engine": "embedded"}))

    @property
    def tables(self) -> list[str]:
        """The names of those that it has. Newer code may know more, which read as empty until a pass."""
        return self.contents.tables

    @property
    def remakes(self) -> "Lake | None":
        """The lake whose tables this one makes again, in `verify` or `rebuild`."""
        return None

    @property
    def exists(self) -> bool:
        return bool(self.tables)

    @property
    def engine(self) -> engines.Engine:
        return engines.start(self._settings)

    @property
    def spark(self) -> SparkSession:
        return self.engine.spark

    @property
    def identity(self) -> str | None:
        """Tells this lake from another at the same place, and from itself before a rebuild."""
        if not self.exists:
            return None
        generation = self.folder.read(GENERATION).decode() if self.folder.stat(GENERATION) else ""
        return f"{self._open('bronze').metadata().id}/{generation}"

    def location(self, table: Table) -> str:
        return f"{self.url}/{table.name}"

    def for_engine(self, key: str) -> str:
        """The path under which the engine finds a folder of scratch space."""
        top, _, rest = key.partition("/")
        return f"{self.engine.path_to(f'{self.url}/{top}')}/{rest}/"

    # Reading. These see all that is stored, committed or not: `Snapshot` gives a table as of a batch.

    def delta(self, table: Table) -> DeltaTable:
        """The table's log, up to date."""
        return self._open(table.name)

    def _open(self, name: str) -> DeltaTable:
        if opened := self._opened.get(name):
            opened.update_incremental()
            return opened
        opened = damage.open_table(self.folder, name, _remedy(name))
        protocol = opened.protocol()
        if protocol.min_reader_version > 1 or protocol.min_writer_version > 2:
            raise NovapayError(
                f"{self.url}/{name} was upgraded past Delta protocol (1, 2), so not every engine can "
                "write it. Drop the feature that was turned on, or restore the table from a backup."
            )
        self._opened[name] = opened
        return opened

    def assert_whole(self) -> None:
        """Raises if any table lacks what was committed."""
        for name in self.tables:
            self._open(name)

    def read(self, table: Table) -> DataFrame:
        if table.name not in self.tables:
            return self.empty(table)
        # This names a missing table, which an engine would not.
        stored = self._stored_schema(table)
        rows = self.spark.read.format("delta").load(self.engine.path_to(self.location(table)))
        rows = shapes.reshaped(rows, stored, table.schema)
        has_older_rows = self.contents.columns != self.contents.first_columns or stored.names != table.names
        return table.completed(rows) if table.completed and has_older_rows else rows

    def _stored_schema(self, table: Table) -> pa.Schema:
        return shapes.stored_schema(self._opened.get(table.name) or self.delta(table))

    def empty(self, table: Table) -> DataFrame:
        return self.frame(table.schema.empty_table())

    def frame(self, rows: pa.Table) -> DataFrame:
        return self.spark.createDataFrame(rows, spark_schema(rows.schema))

    def arrow(
        self, table: Table, columns: Sequence[str] = (), filters: list[Filter] | None = None
    ) -> pa.Table:
        """A small table, on the driver and without an engine."""
        names = list(columns or table.names)
        schema = pa.schema([table.schema.field(name) for name in names])
        if table.name not in self.tables:
            return schema.empty_table()
        delta = self.delta(table)
        stored = shapes.stored_schema(delta).names
        # A column that the table lacks is null, and null passes no filter.
        if any(name not in stored for name, _, _ in filters or ()):
            return schema.empty_table()
        present = [name for name in names if name in stored] or stored[:1]
        rows = delta.to_pyarrow_table(columns=present, filters=filters, engine="datafusion")
        return shapes.padded(rows, schema)

    @contextmanager
    def naming_damage(self, among: Sequence[str] = ()) -> Iterator[None]:
        """Replaces an engine's failure with the damage behind it, if a table shows any."""
        try:
            yield
        except Exception as error:
            if self.exists and not isinstance(error, NovapayError) and not damage.system_cause(error):
                for name in among or self.tables:
                    damage.assert_whole(self.folder, name, _remedy(name))
            raise

    # Writing.

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the one writer's lock, and leaves the lake as it is."""
        with self.folder.lock(f"{OWN}/writer.lock") as self._assert_held:
            try:
                self.contents = catalog.read(self.folder)
                yield
            finally:
                self._assert_held = None

    @contextmanager
    def writing(self, layout: Layout) -> Iterator[None]:
        """Holds the one writer's lock. First it brings the lake up to the layout."""
        with self.locked():
            self.migrate(layout)
            yield

    def migrate(self, layout: Layout) -> None:
        """Adds the tables, columns and steps that the lake lacks. A kill in it does no harm."""
        stored = self.contents
        if stored == stored.extended(layout, 0):
            return
        self.assert_writer()
        declared = [table for tables in layout.values() for table in tables]
        missing = [table for table in declared if table.name not in stored.tables]
        for table in missing:
            durability.recover(self.folder, table.name)
            create_table(self.location(table), table)
        durability.sync(self.folder, [table.name for table in missing], anew=True)
        for table in declared:
            _widen(self.delta(table), table)
        durability.sync(self.folder, stored.tables)
        if stored.format == 1:
            # Nothing says which of its writes reached the disk, so the next pass reconciles them all.
            self.keep_state("audit", {"passed": False})
        last = pc.max(self.arrow(COMMITS, ["batch"])["batch"]).as_py() or 0
        self.contents = stored.extended(layout, last)
        catalog.write(self.folder, self.contents)

    @property
    def is_writing(self) -> bool:
        return self._assert_held is not None

    def assert_writer(self) -> None:
        assert self._assert_held, "a write outside Lake.writing(LAYOUT)"
        self._assert_held()

    def sync(self) -> None:
        """Waits until the disk has all that was written."""
        durability.sync(self.folder, self.tables)

    def add_commits(self, rows: list[Row]) -> None:
        if rows:
            self.append_rows(COMMITS, rows)
            durability.sync_commits(self.folder)

    def recreate(self, table: Table) -> None:
        """Empties a table that is damaged past reading. Others find it lacking until it is synced anew."""
        self.assert_writer()
        self.folder.remove(table.name)
        create_table(self.location(table), table)
        self._opened[table.name] = DeltaTable(self.location(table))

    def put(self, table: Table, batch: int, *parts: DataFrame | list[Row]) -> None:
        """Makes these the table's rows of this batch, in place of what an unfinished attempt left.

        No two parts share a file.
        """
        self.assert_writer()
        if self._may_hold(table, batch):
            self.delta(table).delete(f"batch = {batch}", commit_properties=SIGNED)
        for rows in parts:
            if isinstance(rows, list):
                self.append_rows(table, [row | {"batch": batch} for row in rows])
            else:
                writer = self._writer(table, rows.withColumn("batch", F.lit(batch))).mode("append")
                writer.save(self.engine.path_to(self.location(table)))

    def append_rows(self, table: Table, rows: list[Row]) -> None:
        if rows:
            delta = self.delta(table)
            data = pa.Table.from_pylist(rows, shapes.stored_schema(delta))
            write_deltalake(delta, data, mode="append", commit_properties=SIGNED)

    def replace(self, table: Table, rows: DataFrame, where: str | None = None) -> None:
        """Rewrites a stored view, or the part of it that `where` names, in one Delta commit."""
        self.assert_writer()
        writer = self._writer(table, rows).mode("overwrite")
        (writer.option("replaceWhere", where) if where else writer).save(
            self.engine.path_to(self.location(table))
        )

    def _writer(self, table: Table, rows: DataFrame) -> Any:
        rows = shapes.reshaped(conform(rows, table), table.schema, self._stored_schema(table))
        return rows.write.format("delta").option("userMetadata", SIGNATURE)

    def _may_hold(self, table: Table, batch: int) -> bool:
        files = pa.table(self.delta(table).get_add_actions(flatten=True))
        if "max.batch" not in files.column_names:
            return files.num_rows > 0
        may = pc.and_(pc.greater(files["num_records"], 0), pc.greater_equal(files["max.batch"], batch))
        return bool(pc.any(may.fill_null(True)).as_py())

    def written_by_others(self, table: Table, since_version: int) -> bool:
        """Whether a version after the given one is not ours, or can no longer be shown to be."""
        delta = self.delta(table)
        newer = delta.version() - since_version
        if newer <= 0:
            return newer < 0
        return sum(each.get("userMetadata") == SIGNATURE for each in delta.history(newer)) < newer

    # Scratch space stands in for a cache, which serverless Databricks lacks.

    @contextmanager
    def scratch(self, name: str = "writer") -> Iterator[None]:
        """Gives `compute_once` a folder for the block. It is named after the lock that the caller holds."""
        outer, self._scratch = self._scratch, f"{OWN}/scratch/{name}"
        self.folder.remove(self._scratch)
        try:
            yield
        finally:
            self.folder.remove(self._scratch)
            self._scratch = outer

    def export(self, frame: DataFrame) -> str:
        """Writes a frame to scratch space as Parquet, and gives its key in `folder`."""
        key = f"{self._scratch}/{uuid.uuid4().hex}"
        frame.write.parquet(self.for_engine(key), compression="snappy")
        return key

    def compute_once(self, frame: DataFrame) -> DataFrame:
        """The same rows, computed once."""
        # Asking for the schema plans the query a second time.
        with in_background(lambda: frame.schema) as schema:
            key = self.export(frame)
        # Parquet has forgotten which values cannot be null, and Sail would hold that against the schema.
        return self.spark.read.schema(schema.result().toNullable()).parquet(self.for_engine(key))

    def cached_state(self, name: str) -> dict[str, Any]:
        return state_cache.read(self.folder, name)

    def keep_state(self, name: str, note: dict[str, Any]) -> None:
        state_cache.keep(self.folder, name, note)
