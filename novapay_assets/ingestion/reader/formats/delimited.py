"""Reads CSV and other delimited text.

Arrow parses the clean lines of a long block. All other lines are read one record at a time, which is how a
malformed line is held without losing the lines after it.
"""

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
    HEADER_SEARCH_ROWS,
    Table,
    column_names,
    header_from_settings,
    is_header,
    no_header_refusal,
    record_width,
)
from novapay_assets.ingestion.reader.rows import (
    BATCH_CELLS,
    BATCH_ROWS,
    FEW_ROWS,
    SPACES,
    RowCollector,
    Rows,
    interleave,
    join_lines,
    matches,
    only,
)
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.lake.schema import TEXT

SEPARATORS = ",;\t|~^:\x1f\x01"
# The most lines that one record can span through quoted line breaks.
_MAX_RECORD_LINES = 1000


def _quoted_span(lines: Lines, at: int, dialect: Dialect, width: int) -> list[str]:
    """Returns the lines from index `at` to the one that closes its open quote, or none if no line does."""

    def following() -> Iterator[str]:
        size = quoted = 0
        for index in range(at, at + _MAX_RECORD_LINES):
            if (index >= len(lines.buffer) and not lines.read_more()) or size > limits.MAX_RECORD_CHARS:
                return
            line = dialect.normalize_escapes(lines.buffer[index])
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
    return lines.buffer[at : at + reader.line_num]


def _swallows_records(span: list[str], table: Table, dialect: Dialect) -> bool:
    """Returns whether an apparent multi-line cell is really an unclosed quote followed by other records.

    This happens when a stray quote in a later record seems to close the cell.
    """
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
    # If the cell really spans lines, the cells after it look like a record's in any case. So only the columns
    # before the opening quote can show that the last line is a separate record.
    opens_at = next((at for at, cell in enumerate(first) if cell.count('"') % 2), 0)
    return table.may_be_record(last, table.width if len(first) >= table.width else opens_at)


def _read_record(lines: Lines, at: int, table: Table, dialect: Dialect, rows: RowCollector) -> int:
    """Adds the record that starts at index `at` of the buffer to `rows`. Returns its number of lines."""
    span = [lines.buffer[at]]
    cells = dialect.split(span[0])
    if cells is None:
        longer = _quoted_span(lines, at, dialect, table.width)
        if len(longer) > 1 and not _swallows_records(longer, table, dialect):
            cells = dialect.split("\n".join(longer))
            span = longer if cells else span
    if cells is None:
        advice = (
            ': if \\" is a quote, set escape and land it again'
            if '\\"' in span[0] and not dialect.escape
            else ""
        )
        rows.add_malformed(lines.number + at, span[0], f"a quote is not closed, or text follows it{advice}")
    else:
        table.add(rows, lines.number + at, "\n".join(span), cells)
    return len(span)


def _regex_literal(text: str) -> str:
    """Escapes a text for use in one of Arrow's regular expressions."""
    return "".join(rf"\x{{{ord(c):x}}}" for c in text)


def _clean_lines(texts: pa.Array, table: Table, dialect: Dialect) -> np.ndarray:
    """Marks the lines that Arrow can parse: each is one complete record with the right number of cells.

    A line that has an escape, or that could be blank, a repeated header or a trailer, is not marked.
    """
    separator = rf"\x{ord(dialect.separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
    named = len(table.names)
    clean = matches(
        texts,
        f"^{cell}(?:{separator}{cell}){{{named - 1}}}"
        + f'{separator}(?:""| *)' * (table.width - named)
        + "$",
    )
    clean = pc.and_(clean, matches(texts, "[0-9]"))
    special = [_regex_literal(text) for text in (table.marker, dialect.escape) if text]
    special += [rf"^[^\pL\pN]*{_regex_literal(first)}" for first in table.non_record_starts]
    clean = pc.and_not(clean, matches(texts, "|".join(special)))
    return clean.to_numpy(zero_copy_only=False, writable=True)


def _read_with_arrow(texts: pa.Array, numbers: np.ndarray, table: Table, dialect: Dialect) -> Rows:
    """Parses clean lines, whose line numbers are `numbers`."""
    data = join_lines(texts)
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


def _read_block(lines: Lines, block: list[str], table: Table, dialect: Dialect) -> tuple[Rows, int]:
    """Returns the records that start in the block, and their number of lines. The last can end beyond it."""
    use_arrow = len(block) >= FEW_ROWS and table.width <= limits.MAX_FIELDS
    texts = pa.array(block, TEXT) if use_arrow else None
    clean = _clean_lines(texts, table, dialect) if use_arrow else np.zeros(len(block), bool)
    by_record, end = RowCollector(), 0
    for at in np.flatnonzero(~clean).tolist():
        if at >= end:
            end = at + _read_record(lines, at, table, dialect, by_record)
            if end > at + 1:
                clean[at:end] = False
    rows = by_record.take()
    if clean.any():
        numbers = np.flatnonzero(clean) + lines.number
        rows = interleave(_read_with_arrow(pc.filter(texts, clean), numbers, table, dialect), rows)
    return rows, max(end, len(block))


class Csv(FileFormat, frozen=True):
    """Delimited text, with its separator and the position of its header."""

    cells_may_shift = True

    format: Literal["csv"] = "csv"
    encoding: str
    separator: str = ","
    escape: str | None = None
    # It is 0 if the file has no header and the `header` setting names the columns.
    header_line: int = 1
    # The first line below the header. A header with quoted line breaks takes several lines.
    first_line: int = 2
    # The number of cells in a record. It exceeds the number of columns if the rows end with a separator.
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
            rows, taken = _read_block(lines, block, table, Dialect(self.separator, self.escape))
            yield rows
            lines.drop(taken)

    def raw(self, rows: Rows, masked: pa.Array) -> pa.Array:
        return self._as_lines(rows, masked, self.separator)

    def describe(self) -> list[str]:
        header = f"header on line {self.header_line}" if self.header_line else "no header"
        table = [f"separated by {self.separator!r}", header]
        return [self.format, self.encoding, *(table if self.columns else ())]


def _header_candidates(
    lines: Lines, stated_separator: str | None, escape: str | None
) -> Iterator[tuple[int, int, Dialect, list[str]]]:
    """Yields each of the first lines split by each possible separator, as a candidate for the header.

    A candidate is its index in the buffer, its number of lines, the dialect and the cells.
    """
    filled = (at for at, line in enumerate(lines.buffer) if line.strip(SPACES))
    for at in list(islice(filled, HEADER_SEARCH_ROWS)):
        line = lines.buffer[at]
        present = sorted((each for each in SEPARATORS if each in line), key=line.count, reverse=True)
        for dialect in (Dialect(separator, escape) for separator in stated_separator or present or ","):
            span = [line] if dialect.split(line) else _quoted_span(lines, at, dialect, limits.MAX_FIELDS)
            if span and (cells := dialect.split("\n".join(span))):
                yield at, len(span), dialect, cells


def _without_header(lines: Lines, encoding: str, stated_separator: str | None, source: Source) -> Csv:
    """Returns the format of a file whose columns are named by the `header` setting.

    It takes the separator that splits the most lines into as many cells as the setting has names.
    """
    names, head = header_from_settings(source), lines.buffer[bool(stated_separator) : HEADER_SEARCH_ROWS]

    def fitting(dialect: Dialect) -> list[list[str]]:
        rows = filter(None, map(dialect.split, head))
        return [
            row for row in rows if len(row) >= len(names) and not "".join(row[len(names) :]).strip(SPACES)
        ]

    # In a tie the comma and the colon lose, because they are more likely to be part of a text.
    separators = stated_separator or sorted(SEPARATORS, key=lambda each: each in ",:")
    dialects = [Dialect(separator, source.settings.escape) for separator in separators]
    dialect = max(dialects, key=lambda each: len(fitting(each)))
    if not (rows := fitting(dialect)):
        raise Refusal(f"no line has the {len(names)} cells that the header setting names. Name each column.")
    return Csv(
        encoding=encoding,
        separator=dialect.separator,
        escape=dialect.escape,
        header_line=0,
        first_line=lines.number + bool(stated_separator),
        columns=names,
        width=record_width(names, rows, source),
    )


def detect(content: Content, encoding: str, source: Source) -> Csv:
    """Finds the header and the separator, skipping any title lines above the header."""
    lines = Lines(content.text(encoding))
    while not any(line.strip(SPACES + ",;") for line in lines.buffer):
        lines.drop(len(lines.buffer))
        if not lines.read_more():
            return Csv(encoding=encoding)
    # Excel's "sep=;" on the first line names the separator.
    hint = re.match(r'"?sep=([\t!#-/:-@\[-`{-~])', lines.buffer[0], re.IGNORECASE)
    stated_separator, tried = hint[1] if hint else None, []
    for at, taken, dialect, cells in _header_candidates(lines, stated_separator, source.settings.escape):
        line = lines.number + at
        # A title such as "Customer ID: all" must not be taken for a colon-separated header.
        if is_header(cells, source) and (dialect.separator != ":" or len(cells) > 2):
            below = (dialect.split(text) or () for text in lines.buffer[at + taken : at + HEADER_SEARCH_ROWS])
            table = Table(column_names(cells), record_width(cells, below, source), source)
            table.check_header(line, (dialect.split(text) or () for text in lines.buffer[:at]))
            return Csv(
                encoding=encoding,
                separator=dialect.separator,
                escape=dialect.escape,
                header_line=line,
                first_line=line + taken,
                columns=column_names(cells),
                width=table.width,
            )
        tried.append((line, [lines.buffer[at]] if dialect.separator == ":" else cells))
    if source.settings.header:
        return _without_header(lines, encoding, stated_separator, source)
    if not tried:
        raise Refusal("line 1: the header has a quote that is not closed. Close it.")
    raise no_header_refusal(tried, source)
