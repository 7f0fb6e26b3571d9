"""Records as text, column by column: what every format gives, and all later work takes."""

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
# Below this, a call into Arrow costs more than the loop that it saves.
FEW_ROWS = 300
SPACES = " \t\n\r\f\v\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True)
class Trailer:
    line: int
    names: list[str]
    cells: list[str]


@dataclass
class Rows:
    lines: np.ndarray
    raw: pa.Array
    # Why a row could not be split into fields. Such a row has none.
    faults: pa.Array
    # A null cell is a field that the record lacks; an empty one is stated, and blank.
    columns: dict[str, pa.Array]
    # Fields that hold a typed number such as 1.234, whose point no setting makes a thousands mark.
    numbers: set[str] = field(default_factory=set)
    trailers: list[Trailer] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        lines: Sequence[int],
        raw: Iterable[str],
        columns: Mapping[str, Iterable[str | None]],
        faults: Iterable[str | None] | None = None,
    ) -> Self:
        """From Python's texts. They are converted in one call, which is most of what a small file costs."""
        count = len(lines)
        texts = pa.array(list(chain(raw, faults or [None] * count, *columns.values())), TEXT)
        first, second, *rest = (texts.slice(at * count, count) for at in range(2 + len(columns)))
        return cls(np.asarray(lines, np.int64), first, second, dict(zip(columns, rest, strict=True)))

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def weight(self) -> int:
        """In cells, with long texts and names counted as several."""
        texts = self.columns.values() if self.raw.null_count else [self.raw]
        names = len(self) * sum(map(len, self.columns))
        return len(self) * len(self.columns) + (names + sum(each.nbytes for each in texts)) // 16


class Gatherer:
    """Collects the rows that are read one at a time."""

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
            raise limits.too_wide()

    def add_broken(self, line: int, raw: str, fault: str) -> None:
        self._size += len(raw)
        self._rows.append((line, raw, fault, {}))

    @property
    def full(self) -> bool:
        return (
            len(self._rows) >= BATCH_ROWS
            or len(self._rows) * len(self._names) + self._size // 16 >= BATCH_CELLS
        )

    def take(self) -> Rows:
        lines, raw, faults, records = zip(*self._rows, strict=True) if self._rows else ((), (), (), ())
        columns = {name: [each.get(name) for each in records] for name in self._names}
        rows = Rows.of(lines, raw, columns, faults)
        rows.numbers, rows.trailers = self.numbers, self.trailers
        self._start()
        return rows


def concat(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]

    def cells(part: Rows, name: str) -> pa.Array:
        return part.columns[name] if name in part.columns else pa.nulls(len(part), TEXT)

    names = dict.fromkeys(name for part in parts for name in part.columns)
    return Rows(
        np.concatenate([part.lines for part in parts]),
        pa.concat_arrays([part.raw for part in parts]),
        pa.concat_arrays([part.faults for part in parts]),
        {name: pa.concat_arrays([cells(part, name) for part in parts]) for name in names},
        set().union(*(part.numbers for part in parts)),
        [trailer for part in parts for trailer in part.trailers],
    )


def interleave(clean: Rows, odd: Rows) -> Rows:
    """The rows of both, by line."""
    if not len(odd):
        clean.trailers = odd.trailers
        return clean
    rows = concat([clean, odd])
    order = np.argsort(rows.lines)
    columns = {name: cells.take(order) for name, cells in rows.columns.items()}
    raw, faults = rows.raw.take(order), rows.faults.take(order)
    return Rows(rows.lines[order], raw, faults, columns, rows.numbers, rows.trailers)


def flat(table: pa.Table) -> pa.Table:
    """With dotted names in the place of structs."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def as_text(lines: pa.Array) -> pa.Buffer:
    """The lines, each with its line end, for Arrow's readers."""
    ended = pa.concat_arrays([lines, pa.array([""])])
    return pc.binary_join(pa.ListArray.from_arrays([0, len(ended)], ended), "\n")[0].as_buffer()


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern).fill_null(False)


def matching(cells: pa.Array, pattern: str) -> Iterable[str]:
    """The distinct values in which the pattern occurs, in order."""
    if len(cells) < FEW_ROWS:
        return filter(re.compile(pattern).search, filter(None, dict.fromkeys(cells.to_pylist())))
    return cells.filter(matches(cells, pattern)).unique().to_pylist()


def each_distinct(cells: pa.Array, read: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    """`read` of each value, called once for each that differs."""
    coded = cells.dictionary_encode()
    return pa.array([read(text) for text in coded.dictionary.to_pylist()], kind).take(coded.indices)


def only(cells: pa.Array, where: pa.Array) -> pa.Array:
    """The cells, and null elsewhere."""
    return cells if where.true_count == len(cells) else pc.if_else(where, cells, pa.scalar(None, cells.type))


def tidy(cells: pa.Array) -> pa.Array:
    """Trimmed, and null where blank."""
    trimmed = pc.utf8_trim(cells, SPACES)
    return only(trimmed, pc.not_equal(trimmed, ""))


def row_major(stated: Sequence[pa.Array], count: int) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Of the stated cells, row by row: each row's offset, each cell's column, and its index overall."""
    grid = np.empty((count, len(stated)), bool)
    for at, column in enumerate(stated):
        grid[:, at] = column.to_numpy(zero_copy_only=False)
    row, column = np.divmod(np.flatnonzero(grid), len(stated) or 1)
    offsets = np.concatenate([[0], np.cumsum(grid.sum(axis=1))])
    return pa.array(offsets, pa.int32()), column, column * count + row


def as_map(
    columns: Mapping[str, pa.Array], count: int, blank_is_null: bool = False, null: pa.Array | None = None
) -> pa.MapArray:
    """Each row's non-null cells, by name. The rows in `null`, which have none, get no map."""
    offsets, column, cell = row_major([cells.is_valid() for cells in columns.values()], count)
    values = pa.concat_arrays([*columns.values(), pa.array([], TEXT)]).take(cell)
    keys = pa.array(list(columns), TEXT).take(column)
    return pa.MapArray.from_arrays(
        offsets, keys, tidy(values) if blank_is_null else values, TEXT_MAP, mask=null
    )
