"""Parquet, with its typed values written as the text that the other formats give."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.mapping.columns import Unplaced
from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.content import Content
from novapay_assets.ingestion.reader.formats.file_format import FileFormat
from novapay_assets.ingestion.reader.formats.json_record import Number, dump
from novapay_assets.ingestion.reader.formats.table import is_header, names_of
from novapay_assets.ingestion.reader.rows import BATCH_CELLS, BATCH_ROWS, Rows, flat, only
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.lake.engine.frames import open_parquet
from novapay_assets.lake.schema import TEXT

_DAMAGE = (pa.ArrowException, OSError, ValueError, OverflowError)
_BATCH_BYTES = 32 * limits.MIB


def _damaged() -> Refusal:
    return Refusal("the Parquet file is cut short or damaged. Have it delivered again.")


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return tuple((name, _jsonable(inner)) for name, inner in value.items())
    if isinstance(value, list | tuple):
        return list(map(_jsonable, value))
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return (
        value if value is None or isinstance(value, bool) else (Number if type(value) is int else str)(value)
    )


def _texts(cells: pa.Array) -> pa.Array:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _texts(cells.dictionary).take(cells.indices)
    if pa.types.is_timestamp(kind):
        # A time with a zone is an instant, stored in UTC. One without is read in the feed's zone.
        walls = cells.view(pa.timestamp(kind.unit)).cast(TEXT)
        return pc.binary_join_element_wise(walls, "Z", "") if kind.tz else walls
    if pa.types.is_floating(kind):
        cells = only(cells, pc.invert(pc.is_nan(cells)))
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 1e15))
        return pc.coalesce(only(cells, whole).cast(pa.int64(), safe=False).cast(TEXT), cells.cast(TEXT))
    if pa.types.is_nested(kind):
        return pa.array([None if each is None else dump(_jsonable(each)) for each in cells.to_pylist()], TEXT)
    try:
        texts = cells.cast(TEXT)
        texts.validate(full=True)
    except pa.ArrowException:
        # Arrow cannot cast a UUID, or bytes that are not UTF-8.
        values = (each.hex() if isinstance(each, bytes) else each for each in cells.to_pylist())
        texts = pa.array([None if each is None else str(each) for each in values], TEXT)
    return texts


def _sizes(cells: pa.Array) -> np.ndarray:
    """What each value will weigh as text. A dictionary stores a long text once, however often it comes."""
    if pa.types.is_dictionary(cells.type):
        return (
            pc.binary_length(_texts(cells.dictionary))
            .take(cells.indices)
            .fill_null(0)
            .to_numpy()
            .astype(np.int64)
        )
    if pa.types.is_struct(cells.type):
        return np.sum([_sizes(inner) for inner in cells.flatten()], axis=0)
    if isinstance(cells, pa.ListArray | pa.LargeListArray):
        before = np.concatenate([[0], np.cumsum(_sizes(cells.values))])
        return np.diff(before[cells.offsets.to_numpy()])
    return np.full(len(cells), cells.nbytes // max(len(cells), 1))


def _tables(data: bytes) -> Iterator[pa.Table]:
    schema = open_parquet(data).schema
    leaves = [schema.column(at) for at in range(len(schema))]
    coded = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    file = open_parquet(data, read_dictionary=coded, page_checksum_verification=True)
    first, unpacked = 1, 0
    for batch in file.iter_batches(min(BATCH_ROWS, BATCH_CELLS // len(leaves)), use_threads=False):
        table = flat(pa.table(batch))
        sizes = np.sum([_sizes(cells.combine_chunks()) for cells in table.columns], axis=0)
        if sizes.max(initial=0) > limits.MAX_RECORD_CHARS:
            raise limits.too_long(first + int(sizes.argmax()))
        if (unpacked := unpacked + int(sizes.sum())) > limits.MAX_UNPACKED_BYTES:
            raise limits.too_large()
        step = _BATCH_BYTES // int(sizes.max(initial=1))
        yield from (table.slice(start, step) for start in range(0, len(table), step))
        first += len(table)


class Parquet(FileFormat, frozen=True):
    format: Literal["parquet"] = "parquet"

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        first = 1
        try:
            for table in _tables(content.whole()):
                nothing = pa.nulls(len(table), TEXT)
                rows = Rows(np.arange(first, first + len(table)), nothing, nothing, {})
                for name, chunks in zip(self.columns, table.columns, strict=False):
                    rows.columns[name] = _texts(chunks.combine_chunks()).fill_null("")
                    if pa.types.is_floating(chunks.type) or pa.types.is_decimal(chunks.type):
                        rows.numbers.add(name)
                yield rows
                first += len(table)
        except (*_DAMAGE, RecursionError):
            raise _damaged() from None


def layout(content: Content, source: Source) -> Parquet:
    try:
        file = open_parquet(content.whole())
        about = file.metadata
        if about.num_rows > limits.MAX_LINES:
            raise limits.too_many()
        if about.num_columns > limits.MAX_FIELDS:
            raise limits.too_wide()
        if any(
            file.schema.column(at).max_definition_level > limits.MAX_NESTING
            for at in range(about.num_columns)
        ):
            raise limits.too_deep(1)
        groups = [about.row_group(at) for at in range(about.num_row_groups)]
        values = sum(group.column(at).num_values for group in groups for at in range(about.num_columns))
        if max(values, sum(group.total_byte_size for group in groups)) > limits.MAX_UNPACKED_BYTES:
            raise limits.too_large()
        names = flat(file.schema_arrow.empty_table()).column_names
    except _DAMAGE:
        raise _damaged() from None
    if not is_header(names, source):
        raise Unplaced(names_of(names), source)
    return Parquet(columns=names_of(names))
