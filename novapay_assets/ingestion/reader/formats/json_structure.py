"""Detects whether a text is JSON, and which kind: JSON Lines, an array, or a document with a record list."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from novapay_assets.ingestion.cards.detection import mask_name
from novapay_assets.ingestion.mapping.columns import REQUIRED, found, key, lacking, place
from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.content import Content
from novapay_assets.ingestion.reader.formats.json_document import Document, JsonDocument
from novapay_assets.ingestion.reader.formats.json_lines import JsonLines
from novapay_assets.ingestion.reader.formats.json_record import DECODER, flatten
from novapay_assets.ingestion.reader.formats.table import HEADER_SEARCH_ROWS, is_header
from novapay_assets.ingestion.reader.rows import SPACES
from novapay_assets.ingestion.reader.source import Refusal, Source

# This also matches JSON below a comment, so that the refusal is about JSON and not about a table's header.
_START = re.compile(r'[\s\ufeff]*+(?:(?://|/\*|#|```).*\n\s*+)*+(\{\s*+("|\}|$)|\[\s*+([\[{\]]|$))')
# A list that is empty, or whose fields are unknown, is taken for the records only if it has such a name.
_LIST_NAMES = ("data", "items", "records", "results", "rows", "value", "payments", "rates")


def _decode_object(line: str) -> tuple[Any, ...] | None:
    """Returns the JSON object on the line, or None if the line is anything else."""
    try:
        value = DECODER.decode(line.strip(SPACES))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, tuple) else None


def _first_lines(head: str, count: int = 20) -> list[str]:
    return list(islice(filter(str.strip, head.split("\n")), count))


def _mostly_objects(lines: list[str]) -> bool:
    """Returns whether at least half of the lines are JSON objects."""
    return sum(line.startswith("{") and _decode_object(line) is not None for line in lines) * 2 >= max(
        len(lines), 1
    )


def _field_names(value: Any) -> list[str]:
    try:
        return [name for name, _ in flatten(value)][: limits.MAX_FIELDS] if isinstance(value, tuple) else []
    except RecursionError:
        return []


def _required_found(value: Any, source: Source) -> int:
    """Returns how many of the required columns a JSON value has."""
    return found(place(_field_names(value), source), source)


def _is_complete_record(value: Any, source: Source) -> bool:
    """Returns whether a JSON value has all the required columns that settings do not supply."""
    return _required_found(value, source) > 0 and not lacking(place(_field_names(value), source), source)


def _lists(record: tuple[Any, ...], path: str = "", depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """Yields each outermost list in an object, with its dotted path."""
    for name, value in record:
        if isinstance(value, list):
            yield path + name, value
        elif isinstance(value, tuple) and depth < limits.MAX_NESTING:
            yield from _lists(value, f"{path}{name}.", depth + 1)


def _named_as_records(path: str, source: Source) -> bool:
    """Returns whether a list has the name in the `records` setting or, without that setting, a usual name."""
    if source.settings.records is not None:
        return key(path) == key(source.settings.records)
    return key(path.rpartition(".")[2]) in (*_LIST_NAMES, source.kind)


def _is_envelope(record: tuple[Any, ...], alone: bool, source: Source) -> bool:
    """Returns whether an object is a wrapper around the records, and not a record that has a list.

    `alone` says that no other value follows the object.
    """
    own = _required_found(record, source)
    for path, items in _lists(record):
        inner = _required_found(items[0], source) if items else 0
        if _named_as_records(path, source):
            if source.settings.records is not None or not own or inner > own:
                return True
        elif inner > own and (alone or inner == len(REQUIRED[source.kind])):
            return True
    return False


def _has_record_lines(head: str, source: Source) -> bool:
    """Returns whether an early line is a complete record, and not a list item or a stray line in a table."""
    lines = _first_lines(head, HEADER_SEARCH_ROWS)
    objects = (_decode_object(line) if line.startswith("{") else None for line in lines)
    records = (
        at
        for at, value in enumerate(objects)
        if value and _is_complete_record(value, source) and not _is_envelope(value, False, source)
    )
    if (first := next(records, None)) is None:
        return False
    above = [line.strip(SPACES) for line in lines[:first]]
    if any(is_header(re.split(r"[,;\t|~^]", line, maxsplit=limits.MAX_FIELDS - 1), source) for line in above):
        return False
    # The items of a list have commas between them.
    return not any(line.endswith(("[", "},")) for line in above) or next(records, None) == first + 1


def is_json(head: str, source: Source) -> bool:
    if _START.match(head):
        return True
    return "\n{" in head and (_mostly_objects(_first_lines(head)) or _has_record_lines(head, source))


def _records_path(document: Document, source: Source) -> str:
    """Walks the document and returns the path of its record list. Refuses the file if that is unclear."""
    scores: dict[str, int] = {}
    for path, _, raw, value in document.items(whole_objects=False):
        # A list scores -2 if it is empty, -1 if it holds no objects, and else the number of required columns
        # in it.
        if (known := scores.setdefault(path, -2)) <= 0 and raw:
            scores[path] = max(known, _required_found(value, source) if isinstance(value, tuple) else -1)
        if len(scores) > limits.MAX_FIELDS:
            raise limits.too_many_fields()
    if (wanted := source.settings.records) is not None:
        paths = [path for path in scores if key(path) == key(wanted)]
    else:
        objects = [path for path in scores if scores[path] >= 0]
        empty = [path for path in scores if scores[path] == -2 and _named_as_records(path, source)]
        paths = [path for path in objects if scores[path]] or objects or empty[:1]
    if len(paths) != 1 or mask_name(paths[0]) != paths[0] or not paths[0].isprintable():
        lists = ", ".join(f'"{mask_name(path)[:60]}"' for path in islice(scores, 8) if path.isprintable())
        raise Refusal(
            (f'it has no list at "{wanted}"' if wanted else "it does not say which list holds the records")
            + f' (lists: {lists or "none"}). Name it, as in records = "data".'
        )
    return paths[0]


def _envelope_metadata(document: Document, source: Source) -> dict[str, Any]:
    """Returns what a document that has been walked declares about its records: `has_more` or `count`."""
    ignored = set(map(key, source.settings.ignore))
    ignored |= {f"{prefix}{name}" for name in ignored for prefix in ("meta", "metadata")}
    stated = {
        re.sub("^meta(data)?", "", key(path)): values
        for path, values in document.envelope.items()
        if key(path) not in ignored
    }
    if pages := stated.get("hasmore"):
        return {"has_more": all(each is True for each in pages)}
    # In a paged response, a count may be the total of all pages, so it is not used.
    if not any(re.search("next|previous|page|offset|limit|cursor", name) for name in stated):
        counts = next(filter(None, map(stated.get, ("recordcount", "rowcount", "count"))), [])
        if counts and all(re.fullmatch("[0-9]{1,9}", str(each)) for each in counts):
            return {"count": sum(map(int, counts))}
    return {}


def detect(content: Content, encoding: str, source: Source) -> JsonLines | JsonDocument:
    """Decides whether the file is JSON Lines or a document, and finds a document's list of records."""
    head = content.text(encoding).read(limits.MAX_RECORD_CHARS).lstrip(SPACES)
    json_lines, top_level = JsonLines(encoding=encoding), JsonDocument(encoding=encoding)
    try:
        first, end = DECODER.raw_decode(head)
    except (ValueError, RecursionError):
        first, end = None, 0
    if not isinstance(first, tuple) and _has_record_lines(head, source):
        return json_lines
    if head.startswith("[") and not _mostly_objects(_first_lines(head)[1:] if "]" in head[:200] else []):
        return top_level
    if isinstance(first, tuple):
        if not _is_envelope(first, not head[end:].strip(SPACES), source):
            return top_level if "\n" in head[:end] else json_lines
        # If the first object's lists hold no record, and complete records follow the object, then it is an
        # invalid record and not an envelope.
        items = [items[0] for _, items in _lists(first) if items]
        is_invalid = items and not any(_is_complete_record(item, source) for item in items)
        if is_invalid and source.settings.records is None and _has_record_lines(head, source):
            return json_lines
    else:
        lines = _first_lines(head)
        if not lines or (_mostly_objects(lines[1:]) and not lines[0].rstrip().endswith("[")):
            return json_lines
    document = Document(content.text(encoding))
    records = _records_path(document, source)
    return JsonDocument(encoding=encoding, records=records, **_envelope_metadata(document, source))
