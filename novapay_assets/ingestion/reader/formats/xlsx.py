"""Reads Excel workbooks. Every visible sheet with a header is read, and a record's line is its row number."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from itertools import chain, islice
from typing import Any, Literal

from pydantic import BaseModel
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from novapay_assets.ingestion.cards.detection import mask_name
from novapay_assets.ingestion.mapping.columns import REQUIRED, found, key, place
from novapay_assets.ingestion.reader import limits
from novapay_assets.ingestion.reader.content import BLOCK, Content, is_workbook
from novapay_assets.ingestion.reader.formats.file_format import FileFormat
from novapay_assets.ingestion.reader.formats.table import (
    HEADER_SEARCH_ROWS,
    Table,
    column_names,
    header_from_settings,
    is_header,
    no_header_refusal,
)
from novapay_assets.ingestion.reader.rows import SPACES, RowCollector, Rows
from novapay_assets.ingestion.reader.source import SEND_INSTEAD, Refusal, Source
from novapay_assets.ingestion.values.amounts import DOUBTFUL

# This matches only cells that have content, since formatted empty ones take no memory.
_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^>]{0,200}?\br=["']([A-Za-z]{1,7})([0-9]{1,10})["'][^>]{0,200}(?<!/)>"""
)
# A cell that has no reference, such as r="B2", follows the one before it.
_CELL_WITHOUT_REFERENCE = re.compile(rb"<(?:\w+:)?c(?:>|\s(?![^>]{0,200}?\br=))")
_ROW = re.compile(rb"""<(?:\w+:)?row\b(?:[^>]{0,200}?\br=["']([0-9]{1,10}))?""")


@contextmanager
def _refusing_if_damaged() -> Iterator[None]:
    """Turns any failure in reading the workbook into a refusal."""
    try:
        yield
    except (Refusal, KeyboardInterrupt, SystemExit, MemoryError, GeneratorExit):
        raise
    # Calamine is written in Rust, and its panics are not subclasses of Exception.
    except BaseException:
        raise Refusal("the workbook is cut short or damaged. Have it delivered again.") from None


def _check_size(data: bytes) -> None:
    """Refuses a sheet that spans too many cells. Calamine would allocate them all, even the empty ones."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > limits.MAX_UNPACKED_BYTES:
        raise limits.unpacked_too_large()
    for member in archive.infolist():
        stream, rest, height, width = archive.open(member), b"", 0, 0
        while block := stream.read(BLOCK):
            if cells := _CELL.findall(rest + block):
                letters, rows = zip(*cells, strict=True)
                last = max(set(letters), key=lambda name: (len(name), name.upper())).upper()
                width = max(width, sum((c - 64) * 26**at for at, c in enumerate(reversed(last))))
                height = max(height, *map(int, set(rows)))
            if _CELL_WITHOUT_REFERENCE.search(block):
                first, *pieces = _ROW.split(block)
                width = max(
                    width, *(len(_CELL_WITHOUT_REFERENCE.findall(row)) for row in (first, *pieces[1::2]))
                )
                for number in pieces[::2]:
                    height = max(height, int(number)) if number else height + 1
            if height * width > limits.MAX_SHEET_CELLS:
                raise Refusal(
                    f"a sheet spans more than the limit of {limits.MAX_SHEET_CELLS:,} cells. Save it as CSV."
                )
            rest = block[-500:]


def _text(cell: Any) -> str:
    """Converts a cell's value to text."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, float | int) and abs(cell) < float("inf"):
        # Excel keeps 15 digits and replaces the rest with zeros. Such a number is written in scientific
        # notation, as Excel shows it, so that a rounded id is recognised later.
        if abs(cell) >= 2**53 or (abs(cell) >= 1e15 and cell % 10 == 0):
            return f"{cell:.5E}"
        return str(int(cell)) if cell % 1 == 0 else f"{Decimal(repr(cell)):f}"
    return str(cell)


def _rows(book: CalamineWorkbook, index: int) -> Iterator[tuple[int, list[Any]]]:
    """Yields each row of a sheet, with its row number."""
    with _refusing_if_damaged():
        sheet = book.get_sheet_by_index(index)
        if sheet.start is not None:
            yield from enumerate(sheet.iter_rows(), start=1)


class Sheet(BaseModel, frozen=True):
    """A sheet to read. `header_line` is 0 if the `header` setting names the columns."""

    name: str
    index: int
    header_line: int
    columns: tuple[str, ...]


class Workbook(FileFormat, frozen=True):
    cells_may_shift = True

    format: Literal["xlsx"] = "xlsx"
    sheets: tuple[Sheet, ...]

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        book, rows = CalamineWorkbook.from_filelike(io.BytesIO(content.whole())), RowCollector()
        for sheet in self.sheets:
            table = None
            for line, cells in islice(_rows(book, sheet.index), sheet.header_line, None):
                table = table or Table(sheet.columns, max(len(cells), len(sheet.columns)), source)
                texts = list(map(_text, cells))
                if len(raw := "\t".join(texts)) > limits.MAX_RECORD_CHARS:
                    raise limits.record_too_long(line)
                table.add(rows, line, raw, texts)
                for name, cell, text in zip(table.names, cells, texts, strict=False):
                    if type(cell) is float and DOUBTFUL.fullmatch(text):
                        rows.numbers.add(name)
                if rows.full:
                    yield rows.take()
            yield rows.take()

    def describe(self) -> list[str]:
        return [self.format, *(f'sheet "{sheet.name}"' for sheet in self.sheets)]


def _find_header(name: str, index: int, head: list[tuple[int, list[str]]], source: Source) -> Sheet | None:
    """Returns the sheet with its header's row number and names, or None if it has no header."""
    for at, (line, cells) in enumerate(head):
        if is_header(cells, source):
            Table(column_names(cells), len(cells), source).check_header(
                line, (cells for _, cells in head[:at])
            )
            return Sheet(name=mask_name(name), index=index, header_line=line, columns=column_names(cells))
    if source.settings.header and head:
        return Sheet(name=mask_name(name), index=index, header_line=0, columns=header_from_settings(source))
    return None


def _holds_records(head: list[tuple[int, list[str]]], names: Sequence[str], source: Source) -> bool:
    """Returns whether a sheet without a header holds records. Only notes and summaries may be skipped."""
    table, nearly = Table(names, len(names), source), max(len(REQUIRED[source.kind]) - 1, 2)
    return any(
        table.is_record(cells) or found(place(column_names(cells), source), source) >= nearly
        for _, cells in head
    )


def detect(content: Content, source: Source) -> Workbook:
    """Finds the sheets to read: the one that the `records` setting names, or else the visible ones."""
    data = content.whole()
    with _refusing_if_damaged():
        if not is_workbook(data):
            raise Refusal(f"it is an archive in an archive. {SEND_INSTEAD}")
        _check_size(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    wanted, skipped = source.settings.records, {}
    sheets: list[Sheet] = []
    worksheets = [
        (index, each.name)
        for index, each in enumerate(book.sheets_metadata)
        if each.typ == SheetTypeEnum.WorkSheet
    ]
    named = [(index, name) for index, name in worksheets if wanted and key(name) == key(wanted)]
    visible = [
        each for each in worksheets if book.sheets_metadata[each[0]].visible == SheetVisibleEnum.Visible
    ]
    for index, name in named or visible:
        texts = ((line, list(map(_text, cells))) for line, cells in _rows(book, index))
        head = list(islice((row for row in texts if "".join(row[1]).strip(SPACES)), HEADER_SEARCH_ROWS))
        if sheet := _find_header(name, index, head, source):
            sheets.append(sheet)
        else:
            skipped[name] = head
    if not sheets and any(skipped.values()):
        raise no_header_refusal(chain.from_iterable(skipped.values()), source)
    for name, head in skipped.items():
        if sheets and _holds_records(head, sheets[0].columns, source):
            raise Refusal(
                f'sheet "{mask_name(name)}" seems to hold records, but its header is missing or incomplete. '
                f'Mend it, or name the one sheet to read, as in records = "{sheets[0].name}".'
            )
    columns = dict.fromkeys(name for sheet in sheets for name in sheet.columns)
    return Workbook(sheets=tuple(sheets), columns=tuple(columns))
