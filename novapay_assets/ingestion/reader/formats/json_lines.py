"""Reads JSON Lines.

In a long block, Arrow parses the lines that have the block's usual shape. `json_record` reads all others.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from novapay_assets.ingestion.cards.detection import mask_name
from novapay_assets.ingestion.reader.content import Content, Lines
from novapay_assets.ingestion.reader.formats.json_record import (
    DECODER,
    MAX_COLUMNAR_DEPTH,
    JsonFormat,
    Number,
    ObjectReader,
)
from novapay_assets.ingestion.reader.rows import (
    BATCH_ROWS,
    FEW_ROWS,
    Rows,
    flatten_structs,
    interleave,
    join_lines,
    matches,
)
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.lake.schema import TEXT

# The shape of an object: for each key, its Arrow type, the shape of the object under it, or None if only
# nulls were seen.
Shape = dict[str, Any]
_PATTERNS = {
    TEXT: r'"(?:[^"\\]|\\.)*"',
    pa.float64(): r"-?[0-9][-+.0-9eE]*",
    pa.bool_(): "true|false",
}
_SAMPLES = 40
_MAX_KEYS = 200


def _extend_shape(shape: Shape, record: tuple[Any, ...], depth: int = 0) -> None:
    """Adds a record's keys to the shape.

    Lists, deep objects and keys that have special characters or need masking are left out, so a line that has
    one does not go to Arrow.
    """
    for key, value in record:
        if not re.fullmatch(r"[\w -]+", key) or mask_name(key) != key:
            continue
        if isinstance(value, tuple) and depth < MAX_COLUMNAR_DEPTH:
            if isinstance(inner := shape.setdefault(key, {}), dict):
                _extend_shape(inner, value, depth + 1)
        elif value is None:
            shape.setdefault(key, None)
        elif shape.get(key) is None and isinstance(value, str | bool):
            shape[key] = {Number: pa.float64(), bool: pa.bool_(), str: TEXT}[type(value)]


def _keys(shape: Shape) -> Iterator[str]:
    """Yields the keys at every level of the shape."""
    for key, kind in shape.items():
        yield key
        if isinstance(kind, dict):
            yield from _keys(kind)


def _shape_pattern(shape: Shape, key_counts: Counter[str]) -> str:
    """Returns a regular expression that matches the objects of this shape.

    Numbers and nulls are later looked up in the text by their key, so a key that occurs more than once in the
    shape may only hold a string.
    """
    members = []
    for key, kind in shape.items():
        if isinstance(kind, dict):
            members.append(f'"{key}" *: *{_shape_pattern(kind, key_counts)}')
        elif key_counts[key] == 1:
            members.append(f'"{key}" *: *(?:{_PATTERNS[kind or TEXT]}|null)')
        elif kind == TEXT:
            members.append(f'"{key}" *: *{_PATTERNS[TEXT]}')
    return rf"\{{(?: *(?:{'|'.join(members)}) *,?)*\}}"


def _arrow_type(shape: Shape) -> pa.DataType:
    return pa.struct(
        {key: _arrow_type(kind) if isinstance(kind, dict) else kind or TEXT for key, kind in shape.items()}
    )


def _read_with_arrow(texts: pa.Array, numbers: np.ndarray, shape: Shape, key_counts: Counter[str]) -> Rows:
    """Parses lines of this shape, whose line numbers are `numbers`."""
    data = join_lines(texts)
    parsed = pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(pa.schema(_arrow_type(shape)), unexpected_field_behavior="error"),
    )
    parsed = flatten_structs(parsed)
    parsed.validate(full=True)
    rows = Rows(numbers, texts, pa.nulls(len(texts), TEXT), {})
    for name, chunks in zip(parsed.column_names, parsed.columns, strict=True):
        cells, key = chunks.combine_chunks(), name.rpartition(".")[2]
        if pa.types.is_floating(cells.type):
            rows.numbers.add(name)
            # Take the number from the text, since a double loses the last zero of 10.10 and the last digits
            # of a long id.
            cells = pc.extract_regex(texts, rf'"{key}" *: *(?P<text>[-+.0-9eE]+)').flatten()[0]
        cells = cells.cast(TEXT)
        if cells.null_count and key_counts[key] == 1:
            # Arrow gives null for both an explicit null and a missing key, but an explicit null must be
            # blank.
            stated = matches(texts.filter(cells.is_null()), f'"{key}" *: *null')
            cells = pc.replace_with_mask(cells, cells.is_null(), pc.if_else(stated, "", None))
        if cells.null_count < len(cells):
            rows.columns[name] = cells
    return rows


def _read_clean_lines(block: list[str], first: int, trailer: str | None) -> tuple[Rows, list[int]] | None:
    """Parses the lines that have the block's usual shape, which is learned from a sample.

    Returns their rows and the indices of the other lines. Returns None if fewer than three quarters of the
    lines have that shape, or if Arrow cannot parse them.
    """
    shape: Shape = {}
    for line in block[:: len(block) // _SAMPLES]:
        with suppress(ValueError, RecursionError):
            if isinstance(record := DECODER.decode(line), tuple):
                _extend_shape(shape, record)
    key_counts = Counter(_keys(shape))
    if not 0 < key_counts.total() <= _MAX_KEYS:
        return None
    texts = pa.array(block, TEXT)
    try:
        clean = matches(texts, f"^ *{_shape_pattern(shape, key_counts)} *$")
        if trailer is not None:
            clean = pc.and_not(clean, pc.match_substring(texts, trailer))
        if clean.true_count < len(block) * 0.75:
            return None
        is_clean = clean.to_numpy(zero_copy_only=False)
        rows = _read_with_arrow(texts.filter(clean), np.flatnonzero(is_clean) + first, shape, key_counts)
    except pa.ArrowInvalid:
        return None
    return rows, np.flatnonzero(~is_clean).tolist()


class JsonLines(JsonFormat, frozen=True):
    format: Literal["jsonl"] = "jsonl"

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        lines, objects = Lines(content.text(self.encoding)), ObjectReader(source.trailer)
        while block := lines.block(BATCH_ROWS):
            if len(block) >= FEW_ROWS and (result := _read_clean_lines(block, lines.number, source.trailer)):
                clean, others = result
                for at in others:
                    objects.add_line(lines.number + at, block[at])
                yield interleave(clean, objects.rows.take())
            else:
                for at in range(0, len(block), FEW_ROWS):
                    yield objects.read_lines(lines.number + at, block[at : at + FEW_ROWS])
            lines.drop(len(block))
