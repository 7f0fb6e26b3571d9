"""CSV and the like. Arrow reads the well-formed lines of a long file, and Python's csv the rest."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.content import Content, Lines
from novapay_assets.ingestion.reader.formats.dialect import Dialect
from novapay_assets.ingestion.reader.formats.file_format import FileFormat
from novapay_assets.ingestion.reader.formats.table import (
    HEAD_ROWS,
    Table,
    given_header,
    is_header,
    names_of,
    no_header,
    width_of,
)
from novapay_assets.ingestion.reader.rows import (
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
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.lake.schema import TEXT

SEPARATORS = ",;\t|~^:\x1f\x01"
# How many lines one record's quoted line breaks may span.
_MOST_LINES = 1000


def _spanned(lines: Lines, at: int, dialect: Dialect, width: int) -> list[str]:
    """The lines up to the one that closes the quote which line `at` leaves open. Empty if none does."""

    def following() -> Iterator[str]:
        size = quoted = 0
        for index in range(at, at + _MOST_LINES):
            if (index >= len(lines.held) and not lines.more()) or size > limits.MAX_RECORD_CHARS:
                return
            line = dialect.standard(lines.held[index])
            size += len(line)
            # Each line with an unescaped quote opens or closes a cell, so the width limits their number.
            if (quoted := quoted + ('"' in line.replace('""', ""))) > width + 1:
                return
            yield line.rstrip(" ") + "\n"

    reader = dialect.reader(following())
    try:
        next(reader)
    except csv.Error:
        return []
    return lines.held[at : at + reader.line_num]


def _swallows_records(span: list[str], table: Table, dialect: Dialect) -> bool:
    """Whether what looks like one quoted cell is an unclosed quote, other records, and a stray quote."""
    first, last = span[0].split(dialect.separator), span[-1].split(dialect.separator)
    between = [dialect.split(line) or () for line in span[1:-1] if line.strip(SPACES)]
    if any(table.may_be_record(cells, table.width) for cells in between):
        return True
    if len(last) != table.width:
        return False
    if len(dialect.split("\n".join(span)) or ()) != table.width:
        return True
    if table.date_at is None and len(first) >= table.width:
        return all(len(cells) == table.width for cells in between)
    # If the cell does span lines, the cells after it look like a record's anyway. So only the columns
    # before the opening quote show whether the last line is a record of its own.
    opens_at = next((at for at, cell in enumerate(first) if cell.count('"') % 2), 0)
    return table.may_be_record(last, table.width if len(first) >= table.width else opens_at)


def _record(lines: Lines, at: int, table: Table, dialect: Dialect, rows: Gatherer) -> int:
    """Reads the record that starts at a held line. Gives the number of lines that it takes."""
    span = [lines.held[at]]
    cells = dialect.split(span[0])
    if cells is None:
        longer = _spanned(lines, at, dialect, table.width)
        if len(longer) > 1 and not _swallows_records(longer, table, dialect):
            cells = dialect.split("\n".join(longer))
            span = longer if cells else span
    if cells is None:
        advice = (
            ': if \\" is a quote, set escape and land it again'
            if '\\"' in span[0] and not dialect.escape
            else ""
        )
        rows.add_broken(lines.number + at, span[0], f"a quote is not closed, or text follows it{advice}")
    else:
        table.add(rows, lines.number + at, "\n".join(span), cells)
    return len(span)


def _literal(text: str) -> str:
    return "".join(rf"\x{{{ord(c):x}}}" for c in text)


def _well_formed(texts: pa.Array, table: Table, dialect: Dialect) -> np.ndarray:
    """Marks the lines that are, by themselves, one record of the right width."""
    s = rf"\x{ord(dialect.separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{s}]*)'
    named = len(table.names)
    clean = matches(
        texts, f"^{cell}(?:{s}{cell}){{{named - 1}}}" + f'{s}(?:""| *)' * (table.width - named) + "$"
    )
    clean = pc.and_(clean, matches(texts, "[0-9]"))
    odd = [_literal(text) for text in (table.marker, dialect.escape) if text]
    odd += [rf"^[^\pL\pN]*{_literal(first)}" for first in table.framing]
    clean = pc.and_not(clean, matches(texts, "|".join(odd)))
    return clean.to_numpy(zero_copy_only=False, writable=True)


def _parse(texts: pa.Array, numbers: np.ndarray, table: Table, dialect: Dialect) -> Rows:
    data = as_text(texts)
    keys = [str(at) for at in range(table.width)]
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=dialect.separator),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, TEXT), check_utf8=False),
    )
    columns = {name: cells.combine_chunks() for name, cells in zip(table.names, parsed.columns, strict=False)}
    for name in table.unnamed:
        columns[name] = only(columns[name], pc.not_equal(columns[name], ""))
        if columns[name].null_count == len(texts):
            del columns[name]
    return Rows(numbers, texts, pa.nulls(len(texts), TEXT), columns)


def _few(block: list[str], first: int, table: Table, dialect: Dialect) -> Rows | None:
    """Reads a short block in one call, if each line is a whole record. This speeds up small files."""
    try:
        records = list(dialect.reader(block))
    except csv.Error:
        return None
    regular = len(records) == len(block) and set(map(len, records)) == {len(table.names)} == {table.width}
    if not regular or table.unnamed or not table.all_plain(block) or any(map(dialect.has_escapes, block)):
        return None
    columns = dict(zip(table.names, zip(*records, strict=True), strict=True))
    return Rows.of(range(first, first + len(block)), block, columns)


def _block(lines: Lines, block: list[str], table: Table, dialect: Dialect) -> tuple[Rows, int]:
    """The records that start in the block, and the number of lines that they take."""
    many = len(block) >= FEW_ROWS and table.width <= limits.MAX_FIELDS
    if not many and (rows := _few(block, lines.number, table, dialect)):
        return rows, len(block)
    texts = pa.array(block, TEXT) if many else None
    clean = _well_formed(texts, table, dialect) if many else np.zeros(len(block), bool)
    odd, end = Gatherer(), 0
    for at in np.flatnonzero(~clean).tolist():
        if at >= end:
            end = at + _record(lines, at, table, dialect, odd)
            if end > at + 1:
                clean[at:end] = False
    rows = odd.take()
    if clean.any():
        numbers = np.flatnonzero(clean) + lines.number
        rows = interleave(_parse(pc.filter(texts, clean), numbers, table, dialect), rows)
    return rows, max(end, len(block))


class Csv(FileFormat, frozen=True):
    cells_may_shift = True

    format: Literal["csv"] = "csv"
    encoding: str
    separator: str = ","
    escape: str | None = None
    # 0 where the settings name the columns.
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
            rows, taken = _block(lines, block, table, Dialect(self.separator, self.escape))
            yield rows
            lines.drop(taken)

    def raw(self, rows: Rows, masked: pa.Array) -> pa.Array:
        return self._as_lines(rows, masked, self.separator)

    def describe(self) -> list[str]:
        header = f"header on line {self.header_line}" if self.header_line else "no header"
        table = [f"separated by {self.separator!r}", header]
        return [self.format, self.encoding, *(table if self.columns else ())]


def _candidates(
    lines: Lines, stated: str | None, escape: str | None
) -> Iterator[tuple[int, int, Dialect, list[str]]]:
    """Each way to read each of the first lines as a header: its index, lines taken, dialect and cells."""
    filled = (at for at, line in enumerate(lines.held) if line.strip(SPACES))
    for at in list(islice(filled, HEAD_ROWS)):
        line = lines.held[at]
        present = sorted((each for each in SEPARATORS if each in line), key=line.count, reverse=True)
        for dialect in (Dialect(separator, escape) for separator in stated or present or ","):
            span = [line] if dialect.split(line) else _spanned(lines, at, dialect, limits.MAX_FIELDS)
            if span and (cells := dialect.split("\n".join(span))):
                yield at, len(span), dialect, cells


def _headless(lines: Lines, encoding: str, stated: str | None, source: Source) -> Csv:
    """Takes the separator that gives the most lines as many cells as the `header` setting has names."""
    names, head = given_header(source), lines.held[bool(stated) : HEAD_ROWS]

    def fitting(dialect: Dialect) -> list[list[str]]:
        rows = filter(None, map(dialect.split, head))
        return [
            row for row in rows if len(row) >= len(names) and not "".join(row[len(names) :]).strip(SPACES)
        ]

    # Of two that fit as well, the comma is likelier to be part of a text.
    separators = stated or sorted(SEPARATORS, key=lambda each: each in ",:")
    dialects = [Dialect(separator, source.settings.escape) for separator in separators]
    dialect = max(dialects, key=lambda each: len(fitting(each)))
    if not (rows := fitting(dialect)):
        raise Refusal(f"no line has the {len(names)} cells that the header setting names. Name each column.")
    return Csv(
        encoding=encoding,
        separator=dialect.separator,
        escape=dialect.escape,
        header_line=0,
        first_line=lines.number + bool(stated),
        columns=names,
        width=width_of(names, rows, source),
    )


def layout(content: Content, encoding: str, source: Source) -> Csv:
    lines = Lines(content.text(encoding))
    while not any(line.strip(SPACES + ",;") for line in lines.held):
        lines.drop(len(lines.held))
        if not lines.more():
            return Csv(encoding=encoding)
    hint = re.match(r'"?sep=([\t!#-/:-@\[-`{-~])', lines.held[0], re.IGNORECASE)
    stated, tried = hint[1] if hint else None, []
    for at, taken, dialect, cells in _candidates(lines, stated, source.settings.escape):
        line = lines.number + at
        # A title such as "Customer ID: all" is no header of a table that has no colons.
        if is_header(cells, source) and (dialect.separator != ":" or len(cells) > 2):
            below = (dialect.split(text) or () for text in lines.held[at + taken : at + HEAD_ROWS])
            table = Table(names_of(cells), width_of(cells, below, source), source)
            table.check(line, (dialect.split(text) or () for text in lines.held[:at]))
            return Csv(
                encoding=encoding,
                separator=dialect.separator,
                escape=dialect.escape,
                header_line=line,
                first_line=line + taken,
                columns=names_of(cells),
                width=table.width,
            )
        tried.append((line, [lines.held[at]] if dialect.separator == ":" else cells))
    if source.settings.header:
        return _headless(lines, encoding, stated, source)
    if not tried:
        raise Refusal("line 1: the header has a quote that is not closed. Close it.")
    raise no_header(tried, source)
