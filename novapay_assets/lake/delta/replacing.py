"""Selects the stored rows that `Lake.replace` removes, and builds the actions that remove them.

`Among` and `Since` select by a column's value. Given that column's minimum and maximum in a file, they say
whether the file may have selected rows (`overlaps`) and whether it has no others (`covers`), so that most
files need not be read.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc
from deltalake import DeltaTable

from novapay_assets.lake.delta import data_files, evolution
from novapay_assets.lake.delta.data_files import Action
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage.folders import Folder


@dataclass(frozen=True)
class Among:
    """Selects the rows whose `column` has one of these values."""

    column: str
    values: Collection[Any]

    @property
    def condition(self) -> pc.Expression:
        return pc.field(self.column).isin(list(self.values))

    def overlaps(self, low: Any, high: Any) -> bool:
        return any(low <= value <= high for value in self.values)

    def covers(self, low: Any, high: Any) -> bool:
        return low == high and low in self.values


@dataclass(frozen=True)
class Since:
    """Selects the rows whose `column` is greater than or equal to this value."""

    column: str
    value: Any

    @property
    def condition(self) -> pc.Expression:
        return pc.field(self.column).is_valid() & (pc.field(self.column) >= self.value)

    def overlaps(self, low: Any, high: Any) -> bool:
        return high >= self.value

    def covers(self, low: Any, high: Any) -> bool:
        return low >= self.value


@dataclass(frozen=True)
class Labelled:
    """Selects the files that were written with one of these labels."""

    labels: Collection[str]


Replaced = Among | Since | Labelled


def removal_actions(
    folder: Folder, table: Table, delta: DeltaTable, rows: Replaced | None
) -> Iterator[Action]:
    """Yields the actions that remove the selected rows, or all rows if `rows` is None."""
    if isinstance(rows, Among | Since):
        return _by_value(folder, table, delta, rows)
    files = data_files.files_of(delta)
    return (
        data_files.removal(file) for file in files if not rows or data_files.label_of(file) in rows.labels
    )


def _by_value(folder: Folder, table: Table, delta: DeltaTable, rows: Among | Since) -> Iterator[Action]:
    """Removes each file that has selected rows, and writes its other rows to a new file."""
    for file in data_files.files_of(delta):
        low, high, nulls = (
            file.get(f"{statistic}.{rows.column}") for statistic in ("min", "max", "null_count")
        )
        has_bounds = None not in (low, high)
        if file["num_records"] == 0 or (has_bounds and not rows.overlaps(low, high)):
            continue
        if not (has_bounds and nulls == 0 and rows.covers(low, high)):
            schema = evolution.stored_schema(delta)
            kept = [part.filter(~rows.condition) for part in data_files.read(folder, table, schema, [file])]
            if sum(map(len, kept)) == file["num_records"]:
                continue
            if any(kept):
                yield data_files.write(folder, table, schema, kept)
        yield data_files.removal(file)
