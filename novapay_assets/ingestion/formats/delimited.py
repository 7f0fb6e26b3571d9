"""CSV and the like. Arrow reads the well-formed lines of a long file, and Python's csv the rest."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from novapay_assets.ingestion import limits
from novapay_assets.ingestion.content import Content, Lines
from novapay_assets.ingestion.formats.layout import Layout
from novapay_assets.ingestion.formats.table import HEAD_ROWS, Table, is_header, names_of, no_header, width_of
from novapay_assets.ingestion.rows import (
    BATCH_CELLS,
    BATCH_ROWS,
    FEW_ROWS,
    SPACES,
    Gatherer,
    Rows,
    as_text,
    interleave,
    matches,
    only,
)
from novapay_assets.ingestion.source import Refusal, Source
from novapay_assets.lake.schema import TEXT

SEPARATORS = ",;\t|~^:\x1f\x01"
# How many lines one record's quoted line breaks may span.
_MOST_LINES = 1000
csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARS))


def _split(text: str, separator: str) -> list[str] | None:
    """One record's cells, or None if its quotes are broken."""
    if '"' not in text:
        return text.split(separator)
    with suppress(csv.Error):
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
    s = re.escape(separator)

    def mend(cell: re.Match[str]) -> str:
        """Spaces after a closing quote are padding. With more, as in `"Le Zinc" Bar`, the quotes are text."""
        return cell[1] if not cell[2].strip() else '"' + cell[0].replace('"', '""') + '"'

    mended = re.sub(rf'(?:^|(?<={s})) *+("(?:[^"]|"")*+")( *(?={s}|$)|(?= )[^{s}"\n]*(?={s}|$))', mend, text)
    with suppress(csv.Error):
        return next(csv.reader([mended], delimiter=separator, skipinitialspace=True, strict=True))
    return None


def _spanned(lines: Lines, at: int, separator: str, width: int) -> list[str]:
    """The lines up to the one that closes the quote which line `at` leaves open. Empty if none does."""

    def following() -> Iterator[str]:
        size = quoted = 0
        for index in range(at, at + _MOST_LINES):
            if (index >= len(lines.held) and not lines.more()) or size > limits.MAX_RECORD_CHARS:
                return
            size += len(lines.held[index])
            # Each line with an unescaped quote opens or closes a cell, so the width limits their number.
            if (quoted := quoted + ('"' in lines.held[index].replace('""', ""))) > width + 1:
                return
            yield lines.held[index].rstrip(" ") + "\n"

    reader = csv.reader(following(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        next(reader)
    except csv.Error:
        return []
    return lines.held[at : at + reader.line_num]


def _swallows_records(span: list[str], table: Table, separator: str) -> bool:
    """Whether what looks like one quoted cell is an unclosed quote, other records, and a stray quote."""
    first, last = span[0].split(separator), span[-1].split(separator)
    between = [_split(line, separator) or () for line in span[1:-1] if line.strip(SPACES)]
    if any(table.may_be_record(cells, table.width) for cells in between):
        return True
    if len(last) != table.width:
        return False
    if len(_split("\n".join(span), separator) or ()) != table.width:
        return True
    if table.date_at is None and len(first) >= table.width:
        return all(len(cells) == table.width for cells in between)
    # If the cell does span lines, the cells after it look like a record's anyway. So only the columns
    # before the opening quote show whether the last line is a record of its own.
    opens_at = next((at for at, cell in enumerate(first) if cell.count('"') % 2), 0)
    return table.may_be_record(last, table.width if len(first) >= table.width else opens_at)


def _record(lines: Lines, at: int, table: Table, separator: str, rows: Gatherer) -> int:
    """Reads the record that starts at a held line. Gives the number of lines that it takes."""
    span = [lines.held[at]]
    cells = _split(span[0], separator)
    if cells is None:
        longer = _spanned(lines, at, separator, table.width)
        if len(longer) > 1 and not _swallows_records(longer, table, separator):
            cells = _split("\n".join(longer), separator)
            span = longer if cells else span
    if cells is None:
        rows.add_broken(lines.number + at, span[0], "a quote is not closed, or text follows it")
    else:
        table.add(rows, lines.number + at, "\n".join(span), cells)
    return len(span)


def _well_formed(texts: pa.Array, table: Table, separator: str) -> np.ndarray:
    """Marks the lines that are, by themselves, one record of the right width."""
    s = rf"\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{s}]*)'
    named = len(table.names)
    clean = matches(
        texts, f"^{cell}(?:{s}{cell}){{{named - 1}}}" + f'{s}(?:""| *)' * (table.width - named) + "$"
    )
    clean = pc.and_(clean, matches(texts, "[0-9]"))
    for text in filter(None, (table.marker, table.trailer)):
        clean = pc.and_not(clean, matches(texts, "".join(rf"\x{{{ord(c):x}}}" for c in text)))
    return clean.to_numpy(zero_copy_only=False, writable=True)


def _parse(texts: pa.Array, numbers: np.ndarray, table: Table, separator: str) -> Rows:
    data = as_text(texts)
    keys = [str(at) for at in range(table.width)]
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, TEXT), check_utf8=False),
    )
    columns = {name: cells.combine_chunks() for name, cells in zip(table.names, parsed.columns, strict=False)}
    for name in table.unnamed:
        columns[name] = only(columns[name], pc.not_equal(columns[name], ""))
        if columns[name].null_count == len(texts):
            del columns[name]
    return Rows(numbers, texts, pa.nulls(len(texts), TEXT), columns)


def _few(block: list[str], first: int, table: Table, separator: str) -> Rows | None:
    """Reads a short block in one call, if each line is a whole record. This speeds up small files."""
    try:
        records = list(csv.reader(block, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    regular = len(records) == len(block) and set(map(len, records)) == {len(table.names)} == {table.width}
    if not regular or table.unnamed or not table.all_plain(block):
        return None
    columns = dict(zip(table.names, zip(*records, strict=True), strict=True))
    return Rows.of(range(first, first + len(block)), block, columns)


def _block(lines: Lines, block: list[str], table: Table, separator: str) -> tuple[Rows, int]:
    """The records that start in the block, and the number of lines that they take."""
    many = len(block) >= FEW_ROWS and table.width <= limits.MAX_FIELDS
    if not many and (rows := _few(block, lines.number, table, separator)):
        return rows, len(block)
    texts = pa.array(block, TEXT) if many else None
    clean = _well_formed(texts, table, separator) if many else np.zeros(len(block), bool)
    odd, end = Gatherer(), 0
    for at in np.flatnonzero(~clean).tolist():
        if at >= end:
            end = at + _record(lines, at, table, separator, odd)
            if end > at + 1:
                clean[at:end] = False
    rows = odd.take()
    if clean.any():
        numbers = np.flatnonzero(clean) + lines.number
        rows = interleave(_parse(pc.filter(texts, clean), numbers, table, separator), rows)
    return rows, max(end, len(block))


class Csv(Layout, frozen=True):
    cells_may_shift = True

    format: Literal["csv"] = "csv"
    encoding: str
    separator: str = ","
    header_line: int = 1
    # The first line below the header. A header with quoted line breaks takes several lines.
    first_line: int = 2
    # The number of cells in a record. It exceeds that of the columns where rows end with a separator.
    width: int = 0

    @property
    def point_is_decimal(self) -> bool:
        return self.separator == ","

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        if not self.columns:
            return
        table, lines = Table(self.columns, self.width, source), Lines(content.text(self.encoding))
        while lines.number < self.first_line and (above := lines.block(self.first_line - lines.number)):
            lines.drop(len(above))
        while block := lines.block(min(BATCH_ROWS, BATCH_CELLS // self.width)):
            rows, taken = _block(lines, block, table, self.separator)
            yield rows
            lines.drop(taken)

    def raw(self, rows: Rows, masked: pa.Array) -> pa.Array:
        return self._as_lines(rows, masked, self.separator)

    def describe(self) -> list[str]:
        table = [f"separated by {self.separator!r}", f"header on line {self.header_line}"]
        return [self.format, self.encoding, *(table if self.columns else ())]


def _candidates(lines: Lines, stated: str | None) -> Iterator[tuple[int, int, str, list[str]]]:
    """Each way to read each of the first lines as a header: its index, lines taken, separator and cells."""
    filled = (at for at, line in enumerate(lines.held) if line.strip(SPACES))
    for at in list(islice(filled, HEAD_ROWS)):
        line = lines.held[at]
        present = sorted((each for each in SEPARATORS if each in line), key=line.count, reverse=True)
        for separator in stated or present or ",":
            span = [line] if _split(line, separator) else _spanned(lines, at, separator, limits.MAX_FIELDS)
            if span and (cells := _split("\n".join(span), separator)):
                yield at, len(span), separator, cells


def layout(content: Content, encoding: str, source: Source) -> Csv:
    lines = Lines(content.text(encoding))
    while not any(line.strip(SPACES + ",;") for line in lines.held):
        lines.drop(len(lines.held))
        if not lines.more():
            return Csv(encoding=encoding)
    stated = re.match(r'"?sep=([\t!#-/:-@\[-`{-~])', lines.held[0], re.IGNORECASE)
    tried = []
    for at, taken, separator, cells in _candidates(lines, stated and stated[1]):
        line = lines.number + at
        # A title such as "Customer ID: all" is no header of a table that has no colons.
        if is_header(cells, source) and (separator != ":" or len(cells) > 2):
            below = (_split(text, separator) or () for text in lines.held[at + taken : at + HEAD_ROWS])
            table = Table(names_of(cells), width_of(cells, below), source)
            table.check(line, (_split(text, separator) or () for text in lines.held[:at]))
            return Csv(
                encoding=encoding,
                separator=separator,
                header_line=line,
                first_line=line + taken,
                columns=names_of(cells),
                width=table.width,
            )
        tried.append((line, [lines.held[at]] if separator == ":" else cells))
    if not tried:
        raise Refusal("line 1: the header has a quote that is not closed. Close it.")
    raise no_header(tried, source)
