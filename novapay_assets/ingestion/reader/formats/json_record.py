"""Converts JSON objects to flat text fields, and back. A number keeps its exact original text."""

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
from novapay_assets.ingestion.reader.rows import SPACES, RowCollector, Rows, Trailer
from novapay_assets.ingestion.values.amounts import DOUBTFUL
from novapay_assets.lake.schema import TEXT


class Number(str):
    """The text of a JSON number. The type distinguishes it from a JSON string."""

    __slots__ = ()


def _constant(name: str) -> Number | None:
    """Reads NaN as null, since that is how a dataframe writes a missing value."""
    return None if name == "NaN" else Number(name)


# An object is decoded as a tuple of pairs, since a dict would hide a duplicate key.
DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=_constant, object_pairs_hook=tuple, strict=False
)
# Objects that are nested deeper than this are read one record at a time.
MAX_COLUMNAR_DEPTH = 4
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def _valid_unicode(text: str) -> str:
    """Replaces lone surrogates, which JSON can express and UTF-8 cannot."""
    return _LONE_SURROGATE.sub("\ufffd", text)


def dump(value: Any, depth: int = 0) -> str:
    """Returns a value from `DECODER` as compact JSON."""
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
    """Yields a record's fields as dotted names and texts. A list stays JSON, and a null becomes blank."""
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
    """Yields each field's name and values. Raises ValueError if the records' keys or key order differ."""
    if depth > MAX_COLUMNAR_DEPTH or set(map(type, records)) != {tuple}:
        raise ValueError
    for pairs in zip(*records, strict=True):
        keys, values = zip(*pairs, strict=True)
        if keys.count(keys[0]) < len(keys):
            raise ValueError
        if tuple in map(type, values):
            yield from _columns(values, f"{prefix}{keys[0]}.", depth + 1)
        else:
            yield prefix + keys[0], values


def _read_by_column(lines: Sequence[int], raws: Sequence[str], records: Sequence[Any]) -> Rows | None:
    """Converts records of one shape a column at a time. Returns None if a field's name needs more care.

    This is faster than `ObjectReader.add` for what Arrow does not read: JSON documents, short files and
    records that hold lists.
    """
    columns: dict[str, Sequence[str]] = {}
    numbers = set()
    for name, values in _columns(records):
        if name in columns or mask_name(_valid_unicode(name)) != name or len(columns) == limits.MAX_FIELDS:
            return None
        kinds = set(map(type, values))
        columns[name] = (
            values if kinds <= {str, Number} else [_text(value, MAX_COLUMNAR_DEPTH) for value in values]
        )
        if Number in kinds and Number in map(type, filter(DOUBTFUL.fullmatch, columns[name])):
            numbers.add(name)
    # A lone surrogate raises a ValueError here, and the records are then read one at a time.
    rows = Rows.of(lines, raws, columns)
    rows.numbers = numbers
    return rows


def decode_line(raw: str) -> Any:
    """Decodes one line, ignoring a trailing comma."""
    return DECODER.decode(raw.strip(SPACES).removesuffix(","))


class ObjectReader:
    """Classifies JSON values as records, malformed records or trailers, and collects them as rows."""

    def __init__(self, trailer: str | None) -> None:
        self.trailer = trailer
        self.rows = RowCollector()
        self._safe_names: set[str] = set()

    def add(self, line: int, raw: str, value: Any) -> None:
        """Adds one decoded value, whose original text is `raw`."""
        if not isinstance(value, tuple):
            self.rows.add_malformed(line, raw, "the record is no JSON object")
            return
        try:
            pairs = list(flatten(value))
        except RecursionError:
            raise limits.nested_too_deep(line) from None
        if "\\ud" in raw or "\\uD" in raw:
            pairs = [
                (_valid_unicode(name), text if text.isascii() else _valid_unicode(text))
                for name, text in pairs
            ]
        fields = dict(pairs)
        if not self._safe_names.issuperset(fields):
            self._safe_names.update(name for name in fields if mask_name(name) == name)
            pairs = [(mask_name(name), text) for name, text in pairs]
            fields = dict(pairs)
        if self.trailer is not None and pairs and pairs[0][1].strip(SPACES) == self.trailer:
            self.rows.trailers.append(Trailer(line, list(fields), list(fields.values())))
        elif len(fields) < len(pairs) and len(fields) < len(set(pairs)):
            self.rows.add_malformed(line, raw, "a field is given twice, with different values")
        else:
            self.rows.add(line, raw, fields)
            for name, text in pairs:
                if type(text) is Number and DOUBTFUL.fullmatch(text):
                    self.rows.numbers.add(name)

    def _try_by_column(
        self, lines: Sequence[int], raws: Sequence[str], records: Iterable[Any]
    ) -> Rows | None:
        """Returns the rows, or None if the records differ in shape or one of them must be read by itself."""
        if self.trailer is None or self.trailer not in "".join(raws):
            with suppress(ValueError, RecursionError):
                return _read_by_column(lines, raws, list(records))
        return None

    def read_values(self, lines: Sequence[int], raws: Sequence[str], values: Sequence[Any]) -> Rows:
        """Returns the rows of decoded values, read by column if possible and else one at a time."""
        if rows := self._try_by_column(lines, raws, values):
            return rows
        for line, raw, value in zip(lines, raws, values, strict=True):
            self.add(line, raw, value)
        return self.rows.take()

    def read_lines(self, first_line: int, raws: Sequence[str]) -> Rows:
        """Returns the rows of consecutive JSON lines, read by column if possible and else one at a time."""
        lines = range(first_line, first_line + len(raws))
        if rows := self._try_by_column(lines, raws, map(decode_line, raws)):
            return rows
        for line, raw in zip(lines, raws, strict=True):
            self.add_line(line, raw)
        return self.rows.take()

    def add_line(self, line: int, raw: str) -> None:
        """Decodes and adds one line of JSON Lines, unless it is blank."""
        if raw.strip(SPACES):
            try:
                value = decode_line(raw)
            except RecursionError:
                raise limits.nested_too_deep(line) from None
            except ValueError:
                self.rows.add_malformed(line, raw, "the line is not valid JSON")
            else:
                self.add(line, raw, value)


def _rewrite_record(raw: str, fields: Mapping[str, str | None]) -> str:
    """Returns the record's JSON in its original structure, with the masked names and values put in."""

    def replaced(record: tuple[Any, ...], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in record:
            if isinstance(value, tuple):
                yield mask_name(key), tuple(replaced(value, f"{prefix}{key}."))
            else:
                text = fields[mask_name(_valid_unicode(prefix + key))]
                yield mask_name(key), value if text == _text(value, 0) else text

    return _valid_unicode(dump(tuple(replaced(decode_line(raw), ""))))


class JsonFormat(FileFormat, frozen=True):
    """The base class of the two JSON formats."""

    encoding: str

    @property
    def point_is_decimal(self) -> bool:
        return True

    def raw(self, rows: Rows, masked: pa.Array) -> pa.Array:
        if not masked.true_count:
            return rows.raw
        records = pa.record_batch(rows.columns).filter(masked).to_pylist()
        texts = map(_rewrite_record, rows.raw.filter(masked).to_pylist(), records)
        return pc.replace_with_mask(rows.raw, masked, pa.array(texts, TEXT))

    def describe(self) -> list[str]:
        return [self.format, self.encoding]
