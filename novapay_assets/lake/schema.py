"""How a table is declared: once, with its descriptions, for Delta, Dagster, BigQuery and the docs."""

from dataclasses import dataclass, field

import pyarrow as pa

TEXT = pa.string()
TEXTS = pa.list_(TEXT)
TEXT_MAP = pa.map_(TEXT, TEXT)
COUNT = pa.int64()
FLAG = pa.bool_()
DATE = pa.date32()
TIME = pa.timestamp("us", "UTC")
REAL = pa.float64()
AMOUNT = pa.decimal128(18, 4)
RATE = pa.decimal128(28, 18)
# Wide enough for the largest amount at the largest rate, and for their sums.
EUROS = pa.decimal128(28, 2)
TOTAL = pa.decimal128(28, 4)

# A record's position is its batch times this, plus its place in the batch.
POSITIONS_PER_BATCH = 2**32


def batch_of(position: int) -> int:
    """The batch that brought a record. A later one may have amended it."""
    return position // POSITIONS_PER_BATCH


def column(name: str, kind: pa.DataType, description: str) -> pa.Field:
    return pa.field(name, kind, metadata={"comment": description})


def description_of(field: pa.Field) -> str:
    return field.metadata[b"comment"].decode()


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: tuple[pa.Field, ...]
    # The landing folder whose records its rows repeat. A row counts only until its record is taken back.
    folder: str | None = field(default=None, kw_only=True)
    # Whether it holds the current state of other tables' facts, for other Delta readers. Its rows change.
    is_view: bool = field(default=False, kw_only=True)
    # Whether it is stored with ID_HASH, which only `Snapshot.with_ids` reads.
    is_sought_by_id: bool = field(default=False, kw_only=True)

    @property
    def stored(self) -> tuple[pa.Field, ...]:
        return (*self.columns, ID_HASH) if self.is_sought_by_id else self.columns

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self.columns)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.columns]


@dataclass(frozen=True)
class Mart(Table):
    """A published table. A publication replaces whole slices: all rows with one value of `sliced_by`."""

    sliced_by: str
    # Whether each publication replaces all its slices, as it must where rows can go.
    is_whole: bool = False


BATCH = column("batch", COUNT, "The batch that made this row known.")
RECORD_ID = column("record_id", TEXT, "The bronze record. The same on every run.")
POSITION = column("position", COUNT, "The record's order: by batch, path, then place in its file.")
FEED = column("feed", TEXT, "The provider: the first folder under landing/transactions.")
FILE = column("_file", TEXT, "The file's path in landing.")
LINE = column("_line", COUNT, "The line on which the record starts, from 1.")
RAW = column("raw", TEXT, "The record as it came, with card data masked.")
ARRIVED_AT = column("arrived_at", TIME, "When storage received the file.")
BUSINESS_DATE = column("business_date", DATE, "The transaction's date in the business time zone.")
ID_HASH = column("id_hash", COUNT, "xxhash64 of transaction_id, which is quicker to search.")
