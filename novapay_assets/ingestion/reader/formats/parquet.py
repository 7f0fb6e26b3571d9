"""Reads Parquet. Its typed values are converted to text, so that all formats are parsed by the same code."""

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
from novapay_assets.ingestion.reader.formats.table import column_names, is_header
from novapay_assets.ingestion.reader.rows import BATCH_CELLS, BATCH_ROWS, Rows, flatten_structs, only
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.lake.engine.frames import open_parquet
from novapay_assets.lake.schema import TEXT

_READ_ERRORS = (pa.ArrowException, OSError, ValueError, OverflowError)
_BATCH_BYTES = 32 * limits.MIB


def _damaged() -> Refusal:
    return Refusal("the Parquet file is cut short or damaged. Have it delivered again.")


def _jsonable(value: Any) -> Any:
    """Converts a nested value to the form that `dump` takes."""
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
    """Converts a column of any type to text."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _texts(cells.dictionary).take(cells.indices)
    if pa.types.is_timestamp(kind):
        # A time with a zone is an instant, stored in UTC. One without is read in the feed's zone.
        wall_times = cells.view(pa.timestamp(kind.unit)).cast(TEXT)
        return pc.binary_join_element_wise(wall_times, "Z", "") if kind.tz else wall_times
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
    """Estimates the size of each value as text, in bytes.

    A dictionary stores a long text once however often it is used, so a small file can expand enormously.
    """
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
    """Yields the file as flat tables of limited size. Refuses the file if its values exceed a limit."""
    schema = open_parquet(data).schema
    leaves = [schema.column(at) for at in range(len(schema))]
    text_columns = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    file = open_parquet(data, read_dictionary=text_columns, page_checksum_verification=True)
    first, unpacked = 1, 0
    for batch in file.iter_batches(min(BATCH_ROWS, BATCH_CELLS // len(leaves)), use_threads=False):
        table = flatten_structs(pa.table(batch))
        sizes = np.sum([_sizes(cells.combine_chunks()) for cells in table.columns], axis=0)
        if sizes.max(initial=0) > limits.MAX_RECORD_CHARS:
            raise limits.record_too_long(first + int(sizes.argmax()))
        if (unpacked := unpacked + int(sizes.sum())) > limits.MAX_UNPACKED_BYTES:
            raise limits.unpacked_too_large()
        step = _BATCH_BYTES // int(sizes.max(initial=1))
        yield from (table.slice(start, step) for start in range(0, len(table), step))
        first += len(table)


class Parquet(FileFormat, frozen=True):
    format: Literal["parquet"] = "parquet"

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        first = 1
        try:
            for table in _tables(content.whole()):
                nulls = pa.nulls(len(table), TEXT)
                rows = Rows(np.arange(first, first + len(table)), nulls, nulls, {})
                for name, chunks in zip(self.columns, table.columns, strict=False):
                    rows.columns[name] = _texts(chunks.combine_chunks()).fill_null("")
                    if pa.types.is_floating(chunks.type) or pa.types.is_decimal(chunks.type):
                        rows.numbers.add(name)
                yield rows
                first += len(table)
        except (*_READ_ERRORS, RecursionError):
            raise _damaged() from None


def detect(content: Content, source: Source) -> Parquet:
    """Checks the file's metadata against the limits, and takes the column names from its schema."""
    try:
        file = open_parquet(content.whole())
        metadata = file.metadata
        if metadata.num_rows > limits.MAX_LINES:
            raise limits.too_many_lines()
        if metadata.num_columns > limits.MAX_FIELDS:
            raise limits.too_many_fields()
        if any(
            file.schema.column(at).max_definition_level > limits.MAX_NESTING
            for at in range(metadata.num_columns)
        ):
            raise limits.nested_too_deep(1)
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        values = sum(group.column(at).num_values for group in groups for at in range(metadata.num_columns))
        if max(values, sum(group.total_byte_size for group in groups)) > limits.MAX_UNPACKED_BYTES:
            raise limits.unpacked_too_large()
        names = flatten_structs(file.schema_arrow.empty_table()).column_names
    except _READ_ERRORS:
        raise _damaged() from None
    if not is_header(names, source):
        raise Unplaced(column_names(names), source)
    return Parquet(columns=column_names(names))
