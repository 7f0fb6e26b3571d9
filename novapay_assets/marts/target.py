"""What the marts are published to."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.lake.engine.frames import open_parquet
from novapay_assets.lake.engine.scratch import committed_files
from novapay_assets.lake.schema import Mart
from novapay_assets.lake.storage.folders import Folder

# By slice: its number of rows, then the sum of each of `summed`.
Totals = dict[Any, tuple[Decimal, ...]]


def summed(mart: Mart) -> list[str]:
    """The columns whose sums are exact, and so must be equal wherever they are taken."""
    return [
        field.name
        for field in mart.columns
        if field.name != mart.sliced_by
        and (pa.types.is_decimal(field.type) or pa.types.is_integer(field.type))
    ]


def as_totals(rows: Iterable[Iterable[Any]]) -> Totals:
    """From rows of a slice, its count and its sums. The sum of no value is zero."""
    return {key: tuple(Decimal(figure or 0) for figure in figures) for key, *figures in rows}


@dataclass(frozen=True)
class Staged:
    """A mart's changed slices, whole, as the Parquet files that the engine wrote."""

    mart: Mart
    folder: Folder
    key: str

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        names = list(columns or self.mart.names)
        schema = pa.schema([self.mart.schema.field(name) for name in names])
        for key in committed_files(self.folder, self.key):
            for batch in open_parquet(self.folder.read(key)).iter_batches(columns=names):
                yield batch.cast(schema)

    def slices(self) -> list[Any]:
        parts = self.batches([self.mart.sliced_by])
        return sorted({value for part in parts for value in pc.unique(part[0]).to_pylist()})


class Target(Protocol):
    def cursor(self) -> int:
        """The last batch that it holds; 0 if it is empty, incomplete or another lake's."""

    def publish(self, after: int, upto: int, marts: Sequence[Staged]) -> None:
        """Replaces the staged slices and moves the cursor, all or nothing.

        From 0, it replaces every row, unless the marts are another lake's: then it raises.
        """

    def stamp(self) -> str:
        """Differs whenever a mart was written, by anyone. Ask for the cursor first."""

    def totals(self, mart: Mart, slices: Sequence[Any] | None) -> Totals:
        """What a reader of the target finds in these slices; with None, in all."""
