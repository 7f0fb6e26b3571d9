"""JSON Lines. Arrow reads the lines that have a block's usual shape, and Python's json the others."""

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
    USUAL_DEPTH,
    JsonLayout,
    Number,
    Objects,
    decode_line,
)
from novapay_assets.ingestion.reader.rows import (
    BATCH_ROWS,
    FEW_ROWS,
    Rows,
    as_text,
    flat,
    interleave,
    matches,
)
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.lake.schema import TEXT

# A key's Arrow type, or the shape of the object under it.
Shape = dict[str, Any]
_PATTERNS = {
    TEXT: r'"(?:[^"\\]|\\.)*"',
    pa.float64(): r"-?[0-9][-+.0-9eE]*",
    pa.bool_(): "true|false",
}
_SAMPLES = 40
_MOST_KEYS = 200


def _learn(shape: Shape, record: tuple[Any, ...], depth: int = 0) -> None:
    for key, value in record:
        if not re.fullmatch(r"[\w -]+", key) or mask_name(key) != key:
            continue
        if isinstance(value, tuple) and depth < USUAL_DEPTH:
            if isinstance(inner := shape.setdefault(key, {}), dict):
                _learn(inner, value, depth + 1)
        elif value is None:
            shape.setdefault(key, None)
        elif shape.get(key) is None and isinstance(value, str | bool):
            shape[key] = {Number: pa.float64(), bool: pa.bool_(), str: TEXT}[type(value)]


def _keys(shape: Shape) -> Iterator[str]:
    for key, kind in shape.items():
        yield key
        if isinstance(kind, dict):
            yield from _keys(kind)


def _pattern(shape: Shape, uses: Counter[str]) -> str:
    """A regular expression for the objects of this shape.

    Numbers and nulls are later looked up in the text by their key, so a repeated key may only hold a string.
    """
    members = []
    for key, kind in shape.items():
        if isinstance(kind, dict):
            members.append(f'"{key}" *: *{_pattern(kind, uses)}')
        elif uses[key] == 1:
            members.append(f'"{key}" *: *(?:{_PATTERNS[kind or TEXT]}|null)')
        elif kind == TEXT:
            members.append(f'"{key}" *: *{_PATTERNS[TEXT]}')
    return rf"\{{(?: *(?:{'|'.join(members)}) *,?)*\}}"


def _type(shape: Shape) -> pa.DataType:
    return pa.struct(
        {key: _type(kind) if isinstance(kind, dict) else kind or TEXT for key, kind in shape.items()}
    )


def _parse(texts: pa.Array, numbers: np.ndarray, shape: Shape, uses: Counter[str]) -> Rows:
    data = as_text(texts)
    parsed = pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(pa.schema(_type(shape)), unexpected_field_behavior="error"),
    )
    parsed = flat(parsed)
    parsed.validate(full=True)
    rows = Rows(numbers, texts, pa.nulls(len(texts), TEXT), {})
    for name, chunks in zip(parsed.column_names, parsed.columns, strict=True):
        cells, key = chunks.combine_chunks(), name.rpartition(".")[2]
        if pa.types.is_floating(cells.type):
            rows.numbers.add(name)
            # Arrow's double has lost 10.10's last zero, and a long id's last digits.
            cells = pc.extract_regex(texts, rf'"{key}" *: *(?P<text>[-+.0-9eE]+)').flatten()[0]
        cells = cells.cast(TEXT)
        if cells.null_count and uses[key] == 1:
            # To Arrow, a stated null and an absent key are the same.
            stated = matches(texts.filter(cells.is_null()), f'"{key}" *: *null')
            cells = pc.replace_with_mask(cells, cells.is_null(), pc.if_else(stated, "", None))
        if cells.null_count < len(cells):
            rows.columns[name] = cells
    return rows


def _usual(block: list[str], first: int, trailer: str | None) -> tuple[Rows, list[int]] | None:
    """Reads the lines that have the block's usual shape. Gives their rows, and the other lines' indices."""
    shape: Shape = {}
    for line in block[:: len(block) // _SAMPLES]:
        with suppress(ValueError, RecursionError):
            if isinstance(record := DECODER.decode(line), tuple):
                _learn(shape, record)
    uses = Counter(_keys(shape))
    if not 0 < uses.total() <= _MOST_KEYS:
        return None
    texts = pa.array(block, TEXT)
    try:
        clean = matches(texts, f"^ *{_pattern(shape, uses)} *$")
        if trailer is not None:
            clean = pc.and_not(clean, pc.match_substring(texts, trailer))
        if clean.true_count < len(block) * 0.75:
            return None
        places = clean.to_numpy(zero_copy_only=False)
        rows = _parse(texts.filter(clean), np.flatnonzero(places) + first, shape, uses)
    except pa.ArrowInvalid:
        return None
    return rows, np.flatnonzero(~places).tolist()


class JsonLines(JsonLayout, frozen=True):
    format: Literal["jsonl"] = "jsonl"

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        lines, objects = Lines(content.text(self.encoding)), Objects(source.trailer)
        while block := lines.block(BATCH_ROWS):
            if len(block) >= FEW_ROWS and (usual := _usual(block, lines.number, source.trailer)):
                for at in usual[1]:
                    objects.add_line(lines.number + at, block[at])
                yield interleave(usual[0], objects.rows.take())
            else:
                for at in range(0, len(block), FEW_ROWS):
                    raws = block[at : at + FEW_ROWS]
                    numbers = range(lines.number + at, lines.number + at + len(raws))
                    if not (rows := objects.alike(numbers, raws, map(decode_line, raws))):
                        for number, raw in zip(numbers, raws, strict=True):
                            objects.add_line(number, raw)
                    yield rows or objects.rows.take()
            lines.drop(len(block))
