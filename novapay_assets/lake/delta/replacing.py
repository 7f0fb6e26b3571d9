"""Which of a table's stored rows a write replaces."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc
from deltalake import DeltaTable

from novapay_assets.lake.delta import data_files, shapes
from novapay_assets.lake.delta.data_files import Action
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage.folders import Folder


@dataclass(frozen=True)
class Among:
    """The rows that have one of these values."""

    column: str
    values: Collection[Any]

    @property
    def holds(self) -> pc.Expression:
        return pc.field(self.column).isin(list(self.values))

    def meets(self, first: Any, last: Any) -> bool:
        return any(first <= value <= last for value in self.values)

    def covers(self, first: Any, last: Any) -> bool:
        return first == last and first in self.values


@dataclass(frozen=True)
class Since:
    """The rows that have this value, or a later one."""

    column: str
    value: Any

    @property
    def holds(self) -> pc.Expression:
        return pc.field(self.column).is_valid() & (pc.field(self.column) >= self.value)

    def meets(self, first: Any, last: Any) -> bool:
        return last >= self.value

    def covers(self, first: Any, last: Any) -> bool:
        return first >= self.value


@dataclass(frozen=True)
class Labelled:
    """The files that were written under one of these labels."""

    labels: Collection[str]


Replaced = Among | Since | Labelled


def taking_out(folder: Folder, table: Table, delta: DeltaTable, rows: Replaced | None) -> Iterator[Action]:
    """None is all of them."""
    if isinstance(rows, Among | Since):
        return _by_value(folder, table, delta, rows)
    files = data_files.files_of(delta)
    return (
        data_files.removal(file) for file in files if not rows or data_files.label_of(file) in rows.labels
    )


def _by_value(folder: Folder, table: Table, delta: DeltaTable, rows: Among | Since) -> Iterator[Action]:
    """A file that has other rows too is written again with those alone."""
    for file in data_files.files_of(delta):
        first, last, nulls = (file.get(f"{figure}.{rows.column}") for figure in ("min", "max", "null_count"))
        has_bounds = None not in (first, last)
        if file["num_records"] == 0 or (has_bounds and not rows.meets(first, last)):
            continue
        if not (has_bounds and nulls == 0 and rows.covers(first, last)):
            schema = shapes.stored_schema(delta)
            kept = [part.filter(~rows.holds) for part in data_files.read(folder, table, schema, [file])]
            if sum(map(len, kept)) == file["num_records"]:
                continue
            if any(kept):
                yield data_files.write(folder, table, schema, kept)
        yield data_files.removal(file)
