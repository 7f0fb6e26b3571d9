"""A lake's Delta tables: opening, reading and writing. When a write counts is up to `batches`."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from novapay_assets.errors import NovapayError
from novapay_assets.lake import catalog
from novapay_assets.lake.catalog import Contents, LakeSchema
from novapay_assets.lake.delta import damage, data_files, durability, shapes
from novapay_assets.lake.delta.data_files import Action
from novapay_assets.lake.delta.logs import SIGNATURE, Logs, create_table, remedy, widen
from novapay_assets.lake.delta.replacing import Among, Replaced, taking_out
from novapay_assets.lake.engine import sessions
from novapay_assets.lake.engine.frames import Row, conform, id_hash, spark_schema
from novapay_assets.lake.engine.scratch import LASTING, Scratch
from novapay_assets.lake.schema import ID_HASH, Table
from novapay_assets.lake.storage import mirror, state_cache
from novapay_assets.lake.storage.folders import OWN, Folder, LocalFolder, open_folder, taken_over
from novapay_assets.lake.tables import COMMITS
from novapay_assets.settings import Home, Settings

Filter = tuple[str, str, Any]

# Written anew by each rebuild.
GENERATION = f"{OWN}/generation"
_WRITER = "writer"


def of_batches(after: int, upto: int) -> list[Filter]:
    """For `Lake.arrow`."""
    return [("batch", ">", after), ("batch", "<=", upto)]


def _after(filters: list[Filter]) -> int:
    """A batch up to which no row passes them."""
    floors = (value - 1 for name, sign, value in filters if name == "batch" and sign in ("=", ">", ">="))
    return max(floors, default=0)


class Lake:
    def __init__(self, url: str, settings: Settings, home: Path | None = None) -> None:
        self.url = url
        self.folder = open_folder(url)
        self._settings = settings
        # An engine on this machine keeps its scratch space here, and not in a bucket.
        is_nearby = home and "://" in url and os.access(home, os.W_OK)
        self._nearby: Folder = LocalFolder(str(home)) if is_nearby else self.folder
        self._logs = Logs(self.folder)
        self._caught_up_at: int | None = None
        self._generation: str | None = None
        # How often a step has asked to write, though perhaps no row.
        self.writes = 0
        self._scratch = f"{OWN}/scratch/{_WRITER}"
        self._assert_held: Callable[[], None] | None = None
        self.contents = self._read_contents()

    def _read_contents(self) -> Contents:
        return catalog.read(self.folder)

    def set_contents(self, contents: Contents) -> None:
        self.contents = contents
        catalog.write(self.folder, contents)

    @classmethod
    def of(cls, home: Home) -> Self:
        return cls(home.lake, home.settings, home.path)

    @classmethod
    def for_reading(cls, home: Home) -> Self:
        """On the embedded engine, whichever wrote it: that starts in a second, and reads them all."""
        return cls(home.lake, home.settings.model_copy(update={"engine": "embedded"}), home.path)

    @property
    def tables(self) -> list[str]:
        """The names of those that it has. Newer code may know more, which read as empty until a pass."""
        return self.contents.tables

    @property
    def exists(self) -> bool:
        return bool(self.tables)

    @property
    def engine(self) -> sessions.Engine:
        return sessions.start(self._settings)

    @property
    def spark(self) -> SparkSession:
        return self.engine.spark

    @property
    def identity(self) -> str | None:
        """Tells this lake from another at the same place, and from itself before a rebuild."""
        if not self.exists:
            return None
        if self._generation is None:
            self._generation = self.folder.read(GENERATION).decode() if self.folder.stat(GENERATION) else ""
        return f"{self._open('bronze').metadata().id}/{self._generation}"

    def start_generation(self) -> None:
        self._generation = uuid.uuid4().hex
        self.folder.write(GENERATION, self._generation.encode())

    def location(self, table: Table) -> str:
        return f"{self.url}/{table.name}"

    # Reading. These see rows that are not committed too: `Snapshot` gives a table as of a batch.

    def delta(self, table: Table) -> DeltaTable:
        """The table's log, which is no older than the last `catch_up`."""
        return self._open(table.name)

    def catch_up(self) -> None:
        """Sees the newest commits. What is committed never changes, so each log is then asked only once."""
        self._logs.expect_news(COMMITS.name)
        version = self.delta(COMMITS).version() if COMMITS.name in self.tables else -1
        if version != self._caught_up_at:
            self._forget()
        self._caught_up_at = version

    def _forget(self) -> None:
        self._logs.ask_once_more()
        self._generation = None

    def _open(self, name: str) -> DeltaTable:
        return self._logs.open(name)

    def assert_whole(self) -> None:
        """Raises if any table lacks what was committed."""
        for name in self.tables:
            if name not in self._logs.opened:
                self._open(name)

    def read(self, table: Table, after: int = 0) -> DataFrame:
        """It may leave out the batches up to `after`."""
        if table.name not in self.tables:
            return self.empty(table)
        # This names a missing table, which an engine would not.
        stored = self._stored_schema(table)
        rows = self.as_stored(table, after)
        if ID_HASH.name in stored.names:
            rows, stored = rows.drop(ID_HASH.name), stored.remove(stored.get_field_index(ID_HASH.name))
        return shapes.reshaped(rows, stored, table.schema)

    def as_stored(self, table: Table, after: int = 0) -> DataFrame:
        """With the columns that it has, whatever the code declares."""
        place = self.engine.is_local and self._mirrored(table, after)
        return self.spark.read.format("delta").load(self.engine.path_to(place or self.location(table)))

    def for_query(self, table: Table, after: int = 0) -> DeltaTable:
        """For the Delta library to read rows from. It may leave out the batches up to `after`."""
        return DeltaTable(place) if (place := self._mirrored(table, after)) else self.delta(table)

    def _mirrored(self, table: Table, after: int) -> str | None:
        return mirror.of(self.folder, table, self.delta(table), after) if "://" in self.url else None

    def _stored_schema(self, table: Table) -> pa.Schema:
        return shapes.stored_schema(self.delta(table))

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
        delta = self.for_query(table, _after(filters or []))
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
                    damage.assert_whole(self.folder, name, remedy(name))
            raise

    # Writing.

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the one writer's lock, and leaves the lake as it is."""
        with self.lock(_WRITER) as self._assert_held:
            try:
                self.contents = self._read_contents()
                self._fence()
                yield
            finally:
                self._assert_held = None

    @contextmanager
    def lock(self, name: str) -> Iterator[Callable[[], None]]:
        """The writer's or the publisher's. It clears the scratch space that its last holder left."""
        with self.folder.lock(f"{OWN}/{name}.lock") as assert_held:
            for folder in {self.folder, self._nearby}:
                folder.remove(f"{OWN}/scratch/{name}")
            self._forget()
            yield assert_held

    def _fence(self) -> None:
        """Moves each table on by a version, so that no commit that a frozen writer has ready can succeed."""
        mark = taken_over(f"{OWN}/{_WRITER}.lock")
        if not any(self.folder.list(mark)):
            return
        opened = []
        for name in self.tables:
            # A rebuild must get past a damaged table. The mark then stays, for the next writer.
            with suppress(NovapayError):
                self._open(name)
                opened.append(name)
        for name in opened:
            self._commit(name, lambda _: [])
        if opened == self.tables:
            self.folder.remove(mark)

    @contextmanager
    def writing(self, lake_schema: LakeSchema) -> Iterator[None]:
        """Holds the one writer's lock. First it brings the lake up to the layout."""
        with self.locked():
            self.extend(lake_schema)
            yield

    def extend(self, lake_schema: LakeSchema) -> None:
        """Adds the tables, columns and steps that the lake lacks. A kill in it does no harm."""
        stored = self.contents
        if stored == stored.extended(lake_schema, 0):
            return
        self.assert_writer()
        declared = [table for tables in lake_schema.values() for table in tables]
        missing = [table for table in declared if table.name not in stored.tables]
        for table in missing:
            durability.recover(self.folder, table.name)
            create_table(self.location(table), table)
        durability.sync(self.folder, [table.name for table in missing], anew=True)
        for table in declared:
            widen(self.delta(table), table)
        durability.sync(self.folder, stored.tables)
        last = pc.max(self.arrow(COMMITS, ["batch"])["batch"]).as_py() or 0
        self.set_contents(stored.extended(lake_schema, last))

    @property
    def is_writing(self) -> bool:
        return self._assert_held is not None

    def assert_writer(self) -> None:
        """Each commit of rows asks whether the lock is still held, so this need not."""
        assert self.is_writing, "a write outside Lake.writing(LAYOUT)"

    def sync(self) -> None:
        """Waits until the disk has all that was written."""
        durability.sync(self.folder, self.tables)

    def add_commits(self, rows: list[Row]) -> None:
        if rows:
            added = self._file_of(COMMITS, rows)
            self._commit(COMMITS.name, lambda _: added)
            durability.sync_commits(self.folder)

    def recreate(self, table: Table) -> None:
        """Empties a table that is damaged past reading. Others find it lacking until it is synced anew."""
        self.assert_writer()
        self.folder.remove(table.name)
        create_table(self.location(table), table)
        self._logs.opened[table.name] = DeltaTable(self.location(table))

    def put(self, table: Table, batch: int, *parts: DataFrame | list[Row]) -> None:
        """Makes these the table's rows of this batch, in place of what an unfinished attempt left."""
        stamped = (
            [row | {"batch": batch} for row in rows]
            if isinstance(rows, list)
            else rows.withColumn("batch", F.lit(batch))
            for rows in parts
        )
        self.replace(table, *stamped, replaced=Among("batch", [batch]))

    def replace(
        self,
        table: Table,
        *parts: DataFrame | list[Row],
        replaced: Replaced | None = None,
        label: str | None = None,
    ) -> None:
        """Puts these rows in the place of some, or else of all, in one Delta commit.

        No two parts share a file. Nor do two values of the column `label`, each of which ends a file's name.
        """
        self.assert_writer()
        self.writes += 1
        added: list[Action] = []
        for rows in parts:
            added += (
                self._file_of(table, rows) if isinstance(rows, list) else self._files_of(table, rows, label)
            )
        self._commit(
            table.name, lambda delta: [*added, *taking_out(self.folder, table, delta, replaced)] or None
        )

    def _file_of(self, table: Table, rows: list[Row]) -> list[Action]:
        if not rows:
            return []
        schema = self._stored_schema(table)
        return [data_files.write(self.folder, table, schema, [pa.Table.from_pylist(rows, schema)])]

    def _files_of(self, table: Table, rows: DataFrame, label: str | None) -> list[Action]:
        more = [label] if label else []
        rows = shapes.reshaped(conform(rows, table, *more), table.schema, self._stored_schema(table), *more)
        if table.is_sought_by_id:
            rows = rows.withColumn(ID_HASH.name, id_hash())
        place = self.space.export(rows, LASTING, label)
        added: list[Action] = []
        for key in place.files():
            value = key.split("/")[-2].partition("=")[2]
            added += data_files.adopt(self.folder, table, place.folder, key, value)
        place.clear()
        return added

    def _commit(self, name: str, actions_on: Callable[[DeltaTable], list[Action] | None]) -> None:
        self._logs.commit(name, actions_on, self._assert_held or (lambda: None))

    def written_by_others(self, table: Table, since_version: int) -> bool:
        """Whether a version after the given one is not ours, or can no longer be shown to be."""
        if self.delta(table).version() < since_version:
            # A pass may have ended since this process opened the log.
            self._logs.expect_news(table.name)
        delta = self.delta(table)
        newer = delta.version() - since_version
        if newer <= 0:
            return newer < 0
        return sum(each.get("userMetadata") == SIGNATURE for each in delta.history(newer)) < newer

    # Scratch space.

    @contextmanager
    def scratch(self, lock: str = _WRITER) -> Iterator[None]:
        """Gives `space` a folder of its own for the block. The caller holds the lock of that name."""
        outer, self._scratch = self._scratch, f"{OWN}/scratch/{lock}/{uuid.uuid4().hex}"
        try:
            yield
        finally:
            if sessions.is_running():
                self.space.clear()
            self._scratch = outer

    @property
    def space(self) -> Scratch:
        return Scratch(self.engine, self._nearby if self.engine.is_local else self.folder, self._scratch)

    def compute_once(self, frame: DataFrame) -> DataFrame:
        """The same rows, computed once."""
        return self.space.compute_once(frame)

    def cached_state(self, name: str) -> dict[str, Any]:
        return state_cache.read(self.folder, name)

    def keep_state(self, name: str, note: dict[str, Any]) -> None:
        state_cache.keep(self.folder, name, note)
