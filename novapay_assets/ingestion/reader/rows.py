"""`Rows`, the form in which every file format delivers its records: columns of text, not yet parsed."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.reader import limits
from novapay_assets.lake.schema import TEXT, TEXT_MAP

BATCH_ROWS = 32_768
BATCH_CELLS = 2_000_000
# Below this number of rows, a call into Arrow costs more than the Python loop that it would replace.
FEW_ROWS = 300
# The characters that are trimmed from a cell: white space, and the padding that some exports add.
SPACES = " \t\n\r\f\v\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True)
class Trailer:
    """A row that holds a file's control totals instead of a record."""

    line: int
    names: list[str]
    cells: list[str]


@dataclass
class Rows:
    """A block of records as columns of text."""

    # The number of the line on which each record starts.
    lines: np.ndarray
    # Each record's original text. It is null in a format that has none, such as Parquet.
    raw: pa.Array
    # Why a row could not be split into fields, or null. Such a malformed row has no fields.
    errors: pa.Array
    # A null cell means that the record lacks the field. An empty string means that the field is blank.
    columns: dict[str, pa.Array]
    # The fields that hold a typed number, such as 1.234 in JSON. Its point is a decimal point whatever the
    # settings say.
    numbers: set[str] = field(default_factory=set)
    trailers: list[Trailer] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        lines: Sequence[int],
        raw: Iterable[str],
        columns: Mapping[str, Iterable[str | None]],
        errors: Iterable[str | None] | None = None,
    ) -> Self:
        """Builds rows from Python strings, in a single call to Arrow so that small files stay cheap."""
        count = len(lines)
        texts = pa.array(list(chain(raw, errors or [None] * count, *columns.values())), TEXT)
        raw_texts, error_texts, *cells = (texts.slice(at * count, count) for at in range(2 + len(columns)))
        return cls(
            np.asarray(lines, np.int64), raw_texts, error_texts, dict(zip(columns, cells, strict=True))
        )

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def size_in_cells(self) -> int:
        """Estimates the memory used, in cells. Long texts and long field names count as several cells."""
        texts = self.columns.values() if self.raw.null_count else [self.raw]
        names = len(self) * sum(map(len, self.columns))
        return len(self) * len(self.columns) + (names + sum(each.nbytes for each in texts)) // 16


class RowCollector:
    """Collects records that are read one at a time, and turns them into `Rows`."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._rows: list[tuple[int, str, str | None, Mapping[str, str]]] = []
        self._names: dict[str, str] = {}
        self._size = 0
        self.numbers: set[str] = set()
        self.trailers: list[Trailer] = []

    def add(self, line: int, raw: str, fields: Mapping[str, str]) -> None:
        self._size += len(raw)
        self._rows.append((line, raw, None, fields))
        self._names.update(fields)
        if len(self._names) > limits.MAX_FIELDS:
            raise limits.too_many_fields()

    def add_malformed(self, line: int, raw: str, error: str) -> None:
        self._size += len(raw)
        self._rows.append((line, raw, error, {}))

    @property
    def full(self) -> bool:
        """Returns whether the collected records fill a block."""
        return (
            len(self._rows) >= BATCH_ROWS
            or len(self._rows) * len(self._names) + self._size // 16 >= BATCH_CELLS
        )

    def take(self) -> Rows:
        """Returns the collected records, and empties the collector."""
        lines, raw, errors, records = zip(*self._rows, strict=True) if self._rows else ((), (), (), ())
        columns = {name: [each.get(name) for each in records] for name in self._names}
        rows = Rows.of(lines, raw, columns, errors)
        rows.numbers, rows.trailers = self.numbers, self.trailers
        self._start()
        return rows


def concat(parts: Sequence[Rows]) -> Rows:
    """Joins blocks end to end. A field that a block lacks is null in that block's rows."""
    if len(parts) == 1:
        return parts[0]

    def cells(part: Rows, name: str) -> pa.Array:
        return part.columns[name] if name in part.columns else pa.nulls(len(part), TEXT)

    names = dict.fromkeys(name for part in parts for name in part.columns)
    return Rows(
        np.concatenate([part.lines for part in parts]),
        pa.concat_arrays([part.raw for part in parts]),
        pa.concat_arrays([part.errors for part in parts]),
        {name: pa.concat_arrays([cells(part, name) for part in parts]) for name in names},
        set().union(*(part.numbers for part in parts)),
        [trailer for part in parts for trailer in part.trailers],
    )


def interleave(from_arrow: Rows, by_record: Rows) -> Rows:
    """Merges the rows that Arrow read with those that were read one at a time, in line order."""
    if not len(by_record):
        from_arrow.trailers = by_record.trailers
        return from_arrow
    rows = concat([from_arrow, by_record])
    order = np.argsort(rows.lines)
    columns = {name: cells.take(order) for name, cells in rows.columns.items()}
    raw, errors = rows.raw.take(order), rows.errors.take(order)
    return Rows(rows.lines[order], raw, errors, columns, rows.numbers, rows.trailers)


def flatten_structs(table: pa.Table) -> pa.Table:
    """Replaces each struct column with its fields, under dotted names."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def join_lines(lines: pa.Array) -> pa.Buffer:
    """Returns the lines as one buffer for Arrow's readers, with a line end after each."""
    ended = pa.concat_arrays([lines, pa.array([""])])
    return pc.binary_join(pa.ListArray.from_arrays([0, len(ended)], ended), "\n")[0].as_buffer()


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Returns whether the regular expression occurs in each cell. A null cell gives False."""
    return pc.match_substring_regex(cells, pattern).fill_null(False)


def matching(cells: pa.Array, pattern: str) -> Iterable[str]:
    """Returns the distinct values in which the regular expression occurs, in order of appearance."""
    if len(cells) < FEW_ROWS:
        return filter(re.compile(pattern).search, filter(None, dict.fromkeys(cells.to_pylist())))
    return cells.filter(matches(cells, pattern)).unique().to_pylist()


def each_distinct(cells: pa.Array, convert: Callable[[str], Any], result_type: pa.DataType) -> pa.Array:
    """Applies `convert` to the cells, calling it only once for each distinct value. Nulls stay null."""
    coded = cells.dictionary_encode()
    return pa.array([convert(text) for text in coded.dictionary.to_pylist()], result_type).take(coded.indices)


def only(cells: pa.Array, where: pa.Array) -> pa.Array:
    """Returns the cells with null in each row in which `where` is not true."""
    return cells if where.true_count == len(cells) else pc.if_else(where, cells, pa.scalar(None, cells.type))


def tidy(cells: pa.Array) -> pa.Array:
    """Trims each cell, and replaces a blank one with null."""
    trimmed = pc.utf8_trim(cells, SPACES)
    return only(trimmed, pc.not_equal(trimmed, ""))


def row_major(present: Sequence[pa.Array], count: int) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Lists the cells that the masks in `present`, one for each column, select, in row-major order.

    Returns each row's offset in that list, each cell's column number, and each cell's index in the
    concatenated columns.
    """
    grid = np.empty((count, len(present)), bool)
    for at, column in enumerate(present):
        grid[:, at] = column.to_numpy(zero_copy_only=False)
    row, column = np.divmod(np.flatnonzero(grid), len(present) or 1)
    offsets = np.concatenate([[0], np.cumsum(grid.sum(axis=1))])
    return pa.array(offsets, pa.int32()), column, column * count + row


def as_map(
    columns: Mapping[str, pa.Array], count: int, blank_is_null: bool = False, null: pa.Array | None = None
) -> pa.MapArray:
    """Returns each row as a map from column name to cell, without its null cells.

    The rows marked in `null`, which must have no cells, get null instead of an empty map.
    """
    offsets, column, cell = row_major([cells.is_valid() for cells in columns.values()], count)
    values = pa.concat_arrays([*columns.values(), pa.array([], TEXT)]).take(cell)
    keys = pa.array(list(columns), TEXT).take(column)
    return pa.MapArray.from_arrays(
        offsets, keys, tidy(values) if blank_is_null else values, TEXT_MAP, mask=null
    )
