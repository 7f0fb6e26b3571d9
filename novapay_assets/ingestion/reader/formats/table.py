"""What text tables and sheets share: finding the header, and telling a record from the other rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from zoneinfo import ZoneInfo

from novapay_assets.ingestion.cards.detection import mask_name
from novapay_assets.ingestion.mapping.columns import (
    NUMBERS,
    REQUIRED,
    TIMES,
    UNNAMED,
    Unplaced,
    found,
    key,
    lacking,
    place,
)
from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.rows import SPACES, Gatherer, Trailer
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.ingestion.values import amounts
from novapay_assets.ingestion.values.currencies import currency_code, exponents
from novapay_assets.ingestion.values.times import Clock

# How far down a header is looked for.
HEAD_ROWS = 100
_DATE_LIKE = re.compile(r"\d[-/.]\d\d?[-/.]\d|\d{8}|\d[- ][A-Za-z]{3,9}[- ]\d|[A-Za-z]{3} \d\d?, \d")
_SPLIT_NUMBER = re.compile(r"-?\d+,(\d\d?|\d{3}(\.\d+)?)")
_DIGIT = re.compile("[0-9]")
_NO_VALUE = ("", "null", "none", "nan", "nat", "n/a", "\\n", "-")


@lru_cache(256)
def _names(cells: tuple[str, ...]) -> tuple[str, ...]:
    names = [cell.strip(SPACES) for cell in cells]
    while names and not names[-1]:
        names.pop()
    if len(names) > limits.MAX_FIELDS:
        raise limits.too_wide()
    unique: dict[str, None] = {}
    for at, name in enumerate(names, start=1):
        base = name = mask_name(name) or f"{UNNAMED}{at}"
        count = 1
        while name in unique:
            name = f"{base}#{(count := count + 1)}"
        unique[name] = None
    return tuple(unique)


def names_of(cells: Sequence[str]) -> tuple[str, ...]:
    """A header's names, made unique. Blank cells at its end are not columns."""
    return _names(tuple(cells))


def is_header(cells: Sequence[str], source: Source) -> bool:
    mapping = place(names_of(cells), source)
    return found(mapping, source) > 0 and not lacking(mapping, source)


def given_header(source: Source) -> tuple[str, ...]:
    """The names that the `header` setting gives to the columns of a file that has none."""
    given = enumerate(source.settings.header or (), start=1)
    names = names_of([name.strip() or f"{UNNAMED}{at}" for at, name in given])
    if not is_header(names, source):
        raise Unplaced(names, source)
    return names


def no_header(rows: Iterable[tuple[int, Sequence[str]]], source: Source) -> Refusal:
    """The refusal, about the row that is most like a header."""

    def likeness(row: tuple[int, Sequence[str]]) -> tuple[int, int]:
        names = names_of(row[1])
        return len(place(names, source).fields), sum(not _DIGIT.search(name) for name in names)

    line, cells = max(rows, key=likeness)
    has_values = any(_DATE_LIKE.search(cell) or amounts.parse(cell) for cell in cells)
    if has_values and len(cells) > 1 and not place(names_of(cells), source).fields:
        return Refusal(
            "it seems to have no header: its first lines hold values. Name each column in its order, "
            f'as in header = ["{REQUIRED[source.kind][0][0]}", …].'
        )
    return Unplaced(names_of(cells), source, line)


def width_of(header: Sequence[str], below: Iterable[Sequence[str]], source: Source) -> int:
    """The number of cells in a record. The header may end with a separator, or the rows may, or both."""
    named = len(names := names_of(header))
    numbers = list(map(names.index, place(names, source).of(NUMBERS)))

    def has_split_number(row: Sequence[str]) -> bool:
        """As 12,50 or 1,234.50 give with no quotes. The row is then a cell too long, whatever its end."""
        return any(_SPLIT_NUMBER.fullmatch(",".join(row[at : at + 2])) for at in numbers)

    below = (row for row in below if len(row) != len(header) + 1 or not has_split_number(row))
    widths = Counter(
        len(row)
        for row in below
        if len(row) >= named and "".join(row).strip(SPACES) and not "".join(row[len(header) :]).strip(SPACES)
    )
    for width, count in widths.most_common():
        # Among rows of the header's width, a longer one has a stray separator, and its cells have shifted.
        if width <= len(header) or count > 4 * (widths.total() - count):
            return width
    return len(header)


class Table:
    """Sorts the rows below a header into records, broken rows, trailers and rows to skip."""

    def __init__(self, names: Sequence[str], width: int, source: Source) -> None:
        self.names, self.width, self.source = names, width, source
        self.mapping = place(names, source)
        self.trailer = source.trailer
        # The first cells of the rows that are no records.
        self._trailers = [*source.settings.count_rows, *filter(None, [self.trailer])]
        self.framing = [*source.settings.skip_rows, *self._trailers]
        self.unnamed = [name for name in names if name.startswith(UNNAMED)]
        # Only a row that has this text, or has no digit, can be a repeated header.
        self.marker = next(iter(self.mapping.fields.values()))[0]
        self.date_at, self._number_at, self._currency_at = (
            next(map(names.index, self.mapping.of(ours)), None) for ours in (TIMES, NUMBERS, ["currency"])
        )

    def check(self, line: int, above: Iterable[Sequence[str]]) -> None:
        for ours, fields in self.mapping.fields.items():
            if len(fields) > 1 and ours not in self.mapping.joined:
                raise Refusal(
                    f'line {line}: both "{fields[0]}" and "{fields[1]}" could be {ours}. '
                    f'Choose one, as in columns = {{ {ours} = "{fields[0]}" }}.'
                )
        if any(map(self.is_record, above)):
            raise Refusal(f"line {line}: records stand above the header. Move the header to the top.")

    def _is_date(self, text: str) -> bool:
        clock = Clock(ZoneInfo("UTC"), self.source.settings.date_format, None)
        return _DATE_LIKE.search(text) is not None or clock.written(text) is not None

    def _typed(self, cells: Sequence[str]) -> list[str | None]:
        """The date, the number and the currency. None where the cells or the table have none."""
        places = (self.date_at, self._number_at, self._currency_at)
        return [None if at is None or at >= len(cells) else cells[at].strip(SPACES) for at in places]

    def may_be_record(self, cells: Sequence[str], before: int) -> bool:
        """Whether the row has a record's width, and a date, amount or currency left of column `before`."""
        if len(cells) != self.width or not any(cells):
            return False
        date, number, currency = self._typed(cells[:before])
        return (
            (date is not None and (date.lower() in _NO_VALUE or self._is_date(date)))
            or (number is not None and amounts.parse(number) is not None and currency in (None, ""))
            or (currency is not None and currency_code(currency) in exponents())
        )

    def is_record(self, cells: Sequence[str]) -> bool:
        """Whether the row is surely a record. A title may be padded to the table's width and hold a date."""
        date, number, currency = self._typed(cells)
        filled = len(cells) == self.width and sum(map(bool, cells)) > self.width / 2
        if not (filled and date and self._is_date(date)):
            return False
        if currency and currency_code(currency) in exponents():
            return True
        if number is not None:
            return len(currency or "") <= 3 and amounts.parse(number) is not None
        return bool(cells[-1] or _DIGIT.search(cells[self.names.index(self.marker)]))

    def _repeats_header(self, line: int, cells: Sequence[str], text: str) -> bool:
        if self.marker not in text and _DIGIT.search(text):
            return False
        if key(self.marker) not in map(key, cells):
            return False
        if list(map(key, names_of(cells))) == list(map(key, self.names)):
            return True
        if is_header(cells, self.source) and len(place(names_of(cells), self.source).fields) > 1:
            raise Refusal(f"line {line}: a second header, with other columns. Split the file there.")
        return False

    def all_plain(self, lines: list[str]) -> bool:
        """Whether none of these lines can be blank, a header or a trailer."""
        text = "\n".join(lines)
        other = self.marker in text or any(first in text for first in self.framing)
        return not other and all(map(_DIGIT.search, lines))

    def add(self, rows: Gatherer, line: int, raw: str, cells: Sequence[str]) -> None:
        text = "".join(cells)
        if not text.strip(SPACES) or self._repeats_header(line, cells, text):
            return
        if cells[0].strip(SPACES) in self._trailers:
            rows.trailers.append(Trailer(line, list(self.names), list(cells)))
        elif cells[0].strip(SPACES) in self.source.settings.skip_rows:
            return
        elif len(cells) != self.width:
            rows.add_broken(line, raw, f"the row has {len(cells)} cells, and the header {self.width}")
        elif "".join(cells[len(self.names) :]).strip(SPACES):
            rows.add_broken(line, raw, "the row has a value beyond the header's last column")
        else:
            fields = dict(zip(self.names, cells, strict=False))
            for name in self.unnamed:
                if not fields[name]:
                    del fields[name]
            rows.add(line, raw, fields)
