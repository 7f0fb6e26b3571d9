"""One JSON value as flat fields of text, and back. A number keeps the very text that it came with."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.cards.detection import mask_name
from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.formats.file_format import FileFormat
from novapay_assets.ingestion.reader.rows import SPACES, Gatherer, Rows, Trailer
from novapay_assets.ingestion.values.amounts import DOUBTFUL
from novapay_assets.lake.schema import TEXT


class Number(str):
    __slots__ = ()


def _constant(name: str) -> Number | None:
    """Reads NaN as null, since that is how a dataframe writes a missing value."""
    return None if name == "NaN" else Number(name)


# An object is a tuple of pairs, since a dict would hide a key that is given twice.
DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=_constant, object_pairs_hook=tuple, strict=False
)
# Deeper objects are flattened one record at a time.
USUAL_DEPTH = 4
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def _whole(text: str) -> str:
    """Replaces lone surrogates, which JSON can spell and UTF-8 cannot."""
    return _HALF_CHARACTER.sub("\ufffd", text)


def dump(value: Any, depth: int = 0) -> str:
    if depth > limits.MAX_NESTING:
        raise RecursionError
    if isinstance(value, tuple):
        return "{" + ",".join(f"{dump(key)}:{dump(inner, depth + 1)}" for key, inner in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(dump(inner, depth + 1) for inner in value) + "]"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


def _text(value: Any, depth: int) -> str:
    return value if isinstance(value, str) else "" if value is None else dump(value, depth)


def flatten(record: tuple[Any, ...], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, str]]:
    """A record's fields, as dotted names and texts. A list stays one field, as JSON, and a null is blank."""
    if depth > limits.MAX_NESTING:
        raise RecursionError
    for key, value in record:
        if isinstance(value, str):
            yield prefix + key, value
        elif isinstance(value, tuple):
            yield from flatten(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, _text(value, depth)


def _columns(records: Sequence[Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Sequence[Any]]]:
    """Each field's name and values. Raises ValueError unless all records have the same keys in one order."""
    if depth > USUAL_DEPTH or set(map(type, records)) != {tuple}:
        raise ValueError
    for pairs in zip(*records, strict=True):
        keys, values = zip(*pairs, strict=True)
        if keys.count(keys[0]) < len(keys):
            raise ValueError
        if tuple in map(type, values):
            yield from _columns(values, f"{prefix}{keys[0]}.", depth + 1)
        else:
            yield prefix + keys[0], values


def _alike(lines: Sequence[int], raws: Sequence[str], records: Sequence[Any]) -> Rows | None:
    columns: dict[str, Sequence[str]] = {}
    numbers = set()
    for name, values in _columns(records):
        if name in columns or mask_name(_whole(name)) != name or len(columns) == limits.MAX_FIELDS:
            return None
        kinds = set(map(type, values))
        columns[name] = values if kinds <= {str, Number} else [_text(value, USUAL_DEPTH) for value in values]
        if Number in kinds and Number in map(type, filter(DOUBTFUL.fullmatch, columns[name])):
            numbers.add(name)
    # A lone surrogate raises a ValueError here, and the records are then read one at a time.
    rows = Rows.of(lines, raws, columns)
    rows.numbers = numbers
    return rows


def decode_line(raw: str) -> Any:
    return DECODER.decode(raw.strip(SPACES).removesuffix(","))


class Objects:
    """Sorts JSON values into records, broken records and trailers."""

    def __init__(self, trailer: str | None) -> None:
        self.trailer = trailer
        self.rows = Gatherer()
        self._safe_names: set[str] = set()

    def add(self, line: int, raw: str, value: Any) -> None:
        if not isinstance(value, tuple):
            self.rows.add_broken(line, raw, "the record is no JSON object")
            return
        try:
            pairs = list(flatten(value))
        except RecursionError:
            raise limits.too_deep(line) from None
        if "\\ud" in raw or "\\uD" in raw:
            pairs = [(_whole(name), text if text.isascii() else _whole(text)) for name, text in pairs]
        fields = dict(pairs)
        if not self._safe_names.issuperset(fields):
            self._safe_names.update(name for name in fields if mask_name(name) == name)
            pairs = [(mask_name(name), text) for name, text in pairs]
            fields = dict(pairs)
        if self.trailer is not None and pairs and pairs[0][1].strip(SPACES) == self.trailer:
            self.rows.trailers.append(Trailer(line, list(fields), list(fields.values())))
        elif len(fields) < len(pairs) and len(fields) < len(set(pairs)):
            self.rows.add_broken(line, raw, "a field is given twice, with different values")
        else:
            self.rows.add(line, raw, fields)
            for name, text in pairs:
                if type(text) is Number and DOUBTFUL.fullmatch(text):
                    self.rows.numbers.add(name)

    def alike(self, lines: Sequence[int], raws: Sequence[str], records: Iterable[Any]) -> Rows | None:
        """Reads the records column by column. Gives None if they differ in shape, or one is not plain."""
        if self.trailer is None or self.trailer not in "".join(raws):
            with suppress(ValueError, RecursionError):
                return _alike(lines, raws, list(records))
        return None

    def add_line(self, line: int, raw: str) -> None:
        if raw.strip(SPACES):
            try:
                value = decode_line(raw)
            except RecursionError:
                raise limits.too_deep(line) from None
            except ValueError:
                self.rows.add_broken(line, raw, "the line is not valid JSON")
            else:
                self.add(line, raw, value)


def _rewritten(raw: str, fields: Mapping[str, str | None]) -> str:
    """The record in its own shape, with these values in the place of those that differ."""

    def replaced(record: tuple[Any, ...], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in record:
            if isinstance(value, tuple):
                yield mask_name(key), tuple(replaced(value, f"{prefix}{key}."))
            else:
                text = fields[mask_name(_whole(prefix + key))]
                yield mask_name(key), value if text == _text(value, 0) else text

    return _whole(dump(tuple(replaced(decode_line(raw), ""))))


class JsonLayout(FileFormat, frozen=True):
    encoding: str

    @property
    def point_is_decimal(self) -> bool:
        return True

    def raw(self, rows: Rows, masked: pa.Array) -> pa.Array:
        if not masked.true_count:
            return rows.raw
        records = pa.record_batch(rows.columns).filter(masked).to_pylist()
        texts = map(_rewritten, rows.raw.filter(masked).to_pylist(), records)
        return pc.replace_with_mask(rows.raw, masked, pa.array(texts, TEXT))

    def describe(self) -> list[str]:
        return [self.format, self.encoding]
