"""A file that begins with bytes that were ingested before, and where it is read on from."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile, takewhile, zip_longest
from typing import NamedTuple

from novapay_assets.ingestion.landing.paths import Place
from novapay_assets.ingestion.reader.content import Content
from novapay_assets.ingestion.reader.reading import Reading, survey
from novapay_assets.ingestion.reader.source import Refusal, Source

# A cut can spoil as many records as one of CSV can have lines.
_MOST_SPOILED = 1000


class Earlier(NamedTuple):
    """Content that was ingested, and that a file may have grown from."""

    size: int
    sha256: str
    place: Place


class Growth(NamedTuple):
    # The hash of the longest earlier content that the file begins with.
    grown_from: str
    # The earlier records from this line on were cut. All before it stand, and are not read again.
    first_line: int
    records_before: int
    was_cut: bool


def beginnings(data: bytes, candidates: Iterable[Earlier]) -> list[Earlier]:
    """Those that the data begins with or equals, longest first. It hashes the data at most once."""
    digest, done, found = hashlib.sha256(), 0, []
    for each in sorted({each for each in candidates if each.size <= len(data)}):
        digest.update(memoryview(data)[done : each.size])
        done = each.size
        if digest.hexdigest() == each.sha256:
            found.append(each)
    return found[::-1]


def _lines(data: bytes, source: Source, reading: Reading) -> Iterator[tuple[int, int, str | None]]:
    """Each record's line, ordinal and text."""
    ordinal = 0
    for rows in reading.layout.scan(Content(data, reading.archive), source.under(reading.provider_layout)):
        ordinals = range(ordinal, ordinal + len(rows))
        yield from zip(rows.lines.tolist(), ordinals, rows.raw.to_pylist(), strict=True)
        ordinal += len(rows)


def _conventions(data: bytes, source: Source) -> dict[tuple[str, str], str] | None:
    with suppress(Refusal):
        found = Reading.model_validate_json(survey(data, source).reading).conventions
        return {("mark", name): each for name, each in found.decimal.items()} | {
            ("order", name): each for name, each in found.date_order.items()
        }
    return None


def _was_misled(start: bytes, whole: bytes, source: Source) -> bool:
    """Whether the cut line alone settled the earlier ones, and wrongly: 1,2 may have been 1,234.50."""
    if _conventions(start[: start.rfind(b"\n") + 1], source) is not None:
        return False
    then, now = _conventions(start, source) or {}, _conventions(whole, source) or {}
    return any(now.get(name, each) != each for name, each in then.items())


def growth(data: bytes, earlier: Earlier, source: Source, stored_reading: str) -> Growth:
    """Reads the file's beginning alone, and within the whole. A record that differs there was cut."""
    reading = Reading.model_validate_json(stored_reading)
    from_the_start = Growth(earlier.sha256, 1, 0, True)
    tail: deque[tuple[int, int, str | None]] = deque()
    with suppress(Refusal):
        tail = deque(_lines(data[: earlier.size], source, reading), _MOST_SPOILED)
    if not tail:
        # The beginning passed for another format, as the start of a JSON document can for JSON Lines.
        return from_the_start
    first, last = tail[0][0], tail[-1][0]
    whole = dropwhile(lambda record: record[1] < tail[0][1], _lines(data, source, reading))
    for then, now in zip_longest(tail, takewhile(lambda record: record[0] <= last, whole)):
        if then != now:
            if _was_misled(data[: earlier.size], data, source):
                return from_the_start
            line = max(first, min(record[0] for record in (then, now) if record))
            return Growth(earlier.sha256, line, next(each[1] for each in tail if each[0] >= line), True)
    return Growth(earlier.sha256, last + 1, tail[-1][1] + 1, False)
