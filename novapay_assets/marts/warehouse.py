"""The marts as Delta tables in a folder.

Delta commits one table at a time. The marts move together because `cursor.json` names a version of each,
and is replaced last.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from pyspark.sql import DataFrame

from novapay_assets.lake.delta import damage, durability, shapes
from novapay_assets.lake.delta.logs import create_table
from novapay_assets.lake.delta.upkeep import UpkeepRule, maintain
from novapay_assets.lake.engine.frames import in_parallel
from novapay_assets.lake.schema import Mart, Table
from novapay_assets.lake.storage.folders import LocalFolder
from novapay_assets.lake.store import Lake
from novapay_assets.marts.origin import is_from, origin_of, require_origin
from novapay_assets.marts.target import Staged, Totals, as_totals, summed

_CURSOR = "cursor.json"


def _sql_list(values: Sequence[Any]) -> str:
    """Numbers or dates, as the list of an IN. Never a provider's text."""
    return ", ".join(str(value) if isinstance(value, int) else f"'{value:%Y-%m-%d}'" for value in values)


class Warehouse:
    def __init__(self, path: Path, lake: Lake) -> None:
        self.path = path
        self._folder = LocalFolder(str(path))
        self._lake = lake
        self._remedy = f"Remove {path}: `novapay run` then fills it again from the lake."
        self.refresh()

    def refresh(self) -> None:
        """Sees what another publisher did while this one waited for the lock."""
        try:
            self._stored = json.loads(self._folder.read(_CURSOR))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            self._stored = {}
        self._state = self._usable(self._stored)

    def require_own(self) -> None:
        """Raises if these are another lake's marts."""
        require_origin(self._stored, self._lake, str(self.path), f"remove {self.path}")

    def _open(self, name: str) -> DeltaTable:
        return damage.open_table(self._folder, name, self._remedy)

    def _usable(self, state: dict[str, Any]) -> dict[str, Any]:
        is_whole = state and all((self.path / name / "_delta_log").is_dir() for name in state["versions"])
        if not is_whole or not is_from(state, self._lake):
            return {"batch": 0, "versions": {}}
        # After a rebuild the marts are filled anew, and can be read until then.
        return state if state["lake"] == self._lake.identity else state | {"batch": 0}

    @property
    def is_empty(self) -> bool:
        return not self._state["versions"]

    def cursor(self) -> int:
        return self._state["batch"]

    def _published_schema(self, mart: Mart) -> pa.Schema:
        table, version = self._open(mart.name), self._state["versions"][mart.name]
        if table.version() != version:
            table.load_as_version(version)
        return shapes.stored_schema(table)

    def has(self, marts: Sequence[Mart]) -> bool:
        """Whether these were published, each with the columns that it now declares."""
        return self._state.get("columns") == shapes.digest(marts) or all(
            mart.name in self._state["versions"]
            and shapes.paths(self._published_schema(mart)) == shapes.paths(mart.columns)
            for mart in marts
        )

    def read(self, mart: Mart) -> DataFrame:
        if mart.name not in self._state["versions"]:
            return self._lake.empty(mart)
        stored = self._published_schema(mart)
        reader = self._lake.spark.read.format("delta").option(
            "versionAsOf", self._state["versions"][mart.name]
        )
        rows = reader.load(self._lake.engine.path_to(str(self.path / mart.name)))
        return shapes.reshaped(rows, stored, mart.schema)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            for name in () if damage.system_cause(error) else self._state["versions"]:
                damage.assert_whole(self._folder, name, self._remedy)
            raise

    def stamp(self) -> str:
        with self._naming_damage():
            return str([self._open(name).version() for name in self._state["versions"]])

    def totals(self, mart: Mart, slices: Sequence[Any] | None) -> Totals:
        sums = "".join(f', sum("{name}")' for name in summed(mart))
        where = "true" if slices is None else f"{mart.sliced_by} in ({_sql_list(slices)})"
        query = f"select {mart.sliced_by}, count(*){sums} from mart where {where} group by 1"
        with self._naming_damage():
            # The newest version, which is the one that other Delta readers see.
            stored = QueryBuilder().register("mart", self._open(mart.name))
            return as_totals(row.values() for row in pa.table(stored.execute(query)).to_pylist())

    def publish(self, after: int, upto: int, marts: Sequence[Staged]) -> None:
        if not after:
            self.require_own()
            self._create([staged.mart for staged in marts])
        with self._naming_damage():
            written = in_parallel(partial(self._write, whole=not after), *marts)
        versions = {staged.mart.name: version for staged, version in zip(marts, written, strict=True)}
        state = origin_of(self._lake) | {"batch": upto, "versions": self._state["versions"] | versions}
        self._commit(state | {"columns": shapes.digest(staged.mart for staged in marts)})

    def _create(self, marts: Sequence[Mart]) -> None:
        """Those that are not there."""
        for mart in marts:
            durability.recover(self._folder, mart.name)
            if not any(self._folder.list(f"{mart.name}/_delta_log")):
                create_table(str(self.path / mart.name), mart)
                durability.sync(self._folder, [mart.name], anew=True)

    def _commit(self, state: dict[str, Any]) -> None:
        durability.sync(self._folder, state["versions"])
        self._folder.write(_CURSOR, json.dumps(state).encode())
        self._state = state

    def maintain(self, marts: Sequence[Mart]) -> None:
        """Upkeep, right after a publication: each table's last version then holds the cursor's rows."""
        opened: dict[str, DeltaTable] = {}

        def delta(table: Table) -> DeltaTable:
            return opened.setdefault(table.name, self._open(table.name))

        # The next publication writes the latency of this one's batches again.
        below = {"batch": self.cursor() - 1}
        rules = [UpkeepRule(mart, mart.sliced_by, below.get(mart.sliced_by)) for mart in marts]
        maintain(self._folder, self.cursor(), rules, delta)
        if opened:
            versions = {name: table.version() for name, table in opened.items()}
            self._commit(self._state | {"versions": self._state["versions"] | versions})

    def _write(self, staged: Staged, whole: bool) -> int:
        mart = staged.mart
        table = self._open(mart.name)
        if not whole and not (slices := staged.slices()) and not (mart.is_whole and table.count()):
            # An upkeep that died may have left a later version, with the same rows.
            return table.version()
        # Delta refuses to add rows whose columns are described otherwise, as a newer version may.
        schema = mart.schema if whole else shapes.stored_schema(table)
        rows = pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in staged.batches()))
        where = None if whole or mart.is_whole else f"{mart.sliced_by} in ({_sql_list(slices)})"
        write_deltalake(
            table, rows, mode="overwrite", predicate=where, schema_mode="overwrite" if whole else None
        )
        return table.version()
