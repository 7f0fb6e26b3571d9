"""A file that begins with bytes that were ingested before, and where it is read on from."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import dropwhile, takewhile, zip_longest
from typing import NamedTuple

from novapay_assets.ingestion.content import Content
from novapay_assets.ingestion.places import Place
from novapay_assets.ingestion.reader import Reading
from novapay_assets.ingestion.source import Source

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
    for rows in reading.layout.scan(Content(data, reading.archive), source):
        ordinals = range(ordinal, ordinal + len(rows))
        yield from zip(rows.lines.tolist(), ordinals, rows.raw.to_pylist(), strict=True)
        ordinal += len(rows)


def growth(data: bytes, earlier: Earlier, source: Source, stored_reading: str) -> Growth | None:
    """Reads the file's beginning alone, and within the whole. A record that differs there was cut."""
    reading = Reading.model_validate_json(stored_reading)
    tail = deque(_lines(data[: earlier.size], source, reading), _MOST_SPOILED)
    if not tail:
        return None
    first, last = tail[0][0], tail[-1][0]
    whole = dropwhile(lambda record: record[1] < tail[0][1], _lines(data, source, reading))
    for then, now in zip_longest(tail, takewhile(lambda record: record[0] <= last, whole)):
        if then != now:
            line = max(first, min(record[0] for record in (then, now) if record))
            return Growth(earlier.sha256, line, next(each[1] for each in tail if each[0] >= line), True)
    return Growth(earlier.sha256, last + 1, tail[-1][1] + 1, False)
