"""Control totals: the count and sum that a provider states for a file, against what the file holds."""

import csv
import re
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from novapay_assets.file_settings import Control, FileSettings
from novapay_assets.ingestion.cards import detection
from novapay_assets.ingestion.mapping.columns import key
from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader.content import Content
from novapay_assets.ingestion.reader.formats.json_record import DECODER, flatten
from novapay_assets.ingestion.reader.limits import MAX_RECORD_CHARS
from novapay_assets.ingestion.reader.rows import SPACES, Trailer
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.ingestion.values import amounts

_AGAIN = "Have the file delivered again, or correct the feed's control setting."


class Stated(NamedTuple):
    """A provider's figures, and where they stand."""

    where: str
    names: list[str]
    cells: list[str]

    def number(self, place: str | int) -> amounts.Written:
        keys = [key(name) for name in self.names]
        at = place - 1 if isinstance(place, int) else keys.index(key(place)) if key(place) in keys else -1
        written = amounts.parse(self.cells[at].strip(SPACES)) if 0 <= at < len(self.cells) else None
        if written is None or written.value.adjusted() > 18 or detection.is_card(f"{written.value:.0f}"):
            raise Refusal(f"{self.where} has no number at {place!r}. {_AGAIN}")
        return written


def _sum(parts: Iterable[Values]) -> tuple[Decimal, amounts.Marks]:
    """Of the amounts as they are written: signed, and in the file's own unit."""
    total, marks = Decimal(0), amounts.Marks(None)
    for values in parts:
        marks = values.marks("amount")
        for name, texts in values.parts("amount").items():
            count = (
                amounts.EXACT.subtract
                if name in values.mapping.subtracted.get("amount", ())
                else amounts.EXACT.add
            )
            for text in texts.drop_null().to_pylist():
                value = marks.value(written) if (written := amounts.parse(text)) else None
                if value is not None and value.adjusted() < 18:
                    total = count(total, value)
    return total, marks


def _manifest(manifest: bytes, source: Source) -> tuple[list[str], list[str]]:
    """Names and cells, of a JSON object, `name=value` lines, or one row with or without a header."""
    try:
        content = Content.of(manifest)
        text = (
            content.text(content.encoding(replace(source, settings=FileSettings())))
            .read(MAX_RECORD_CHARS)
            .strip(SPACES)
        )
        if text.startswith("{"):
            pairs = list(flatten(DECODER.decode(text)))
        elif not (pairs := re.findall(r"(?m)^ *+([^\d=:,;\n][^=:,;\n]{0,80})[=:](.*)$", text)):
            lines = text.split("\n")
            separator = next((mark for mark in "\t;|," if mark in lines[0]), " " if len(lines) == 1 else ",")
            *header, cells = csv.reader(lines[:2], delimiter=separator, skipinitialspace=True)
            return header[0] if header else [], cells
    except (Refusal, ValueError, RecursionError, csv.Error):
        raise Refusal(f"its manifest cannot be read. {_AGAIN}") from None
    return [name for name, _ in pairs], [value for _, value in pairs]


def stated(control: Control, trailers: list[Trailer], manifest: bytes | None, source: Source) -> Stated:
    if control.manifest:
        if manifest is None:
            raise Refusal(
                f'its manifest, named as it is with "{control.manifest}" added, has not arrived. '
                "The file is taken once it has."
            )
        return Stated("its manifest", *_manifest(manifest, source))
    if len(trailers) != 1:
        found = f"{len(trailers)} trailer rows" if trailers else "no trailer row"
        raise Refusal(f'it has {found} starting with "{control.trailer}", so it may be incomplete. {_AGAIN}')
    [trailer] = trailers
    return Stated(f"line {trailer.line}: the trailer", trailer.names, trailer.cells)


def verify_own_count(
    stated: int | None, trailers: list[Trailer], records: int, source: Source
) -> list[Trailer]:
    """Holds a file to the count that its format or its `count_rows` state. Gives the other trailers."""
    where = 'its "count"' if stated is not None else ""
    by_mark = {
        mark: [each for each in trailers if _mark(each) == mark] for mark in source.settings.count_rows
    }
    if rows := next(filter(None, by_mark.values()), None):
        where = f"line {rows[-1].line}: its row {_mark(rows[-1])}"
        stated = sum(int(Stated(where, [], each.cells).number(2).value) for each in rows)
    if stated not in (None, records):
        other_way = "" if rows else ' If that counts something else, set ignore = ["count"].'
        raise Refusal(
            f"{where} states {stated:,} records, and the file has {records:,}. Have it delivered again."
            + other_way
        )
    return [each for each in trailers if _mark(each) not in by_mark or _mark(each) == source.trailer]


def _mark(trailer: Trailer) -> str:
    return trailer.cells[0].strip(SPACES)


def verify(control: Control, figures: Stated, records: int, parts: Iterable[Values]) -> dict[str, int | str]:
    """The figures that agree. Refuses the file if one does not."""
    where = figures.where
    agreed: dict[str, int | str] = {}
    if control.count is not None:
        written = figures.number(control.count)
        count = written.value.scaleb(3) if written.doubtful else written.value
        if count != records:
            raise Refusal(f"{where} states {count:,f} records, and the file has {records:,}. {_AGAIN}")
        agreed["count"] = records
    if control.total is not None:
        written = figures.number(control.total)
        total, marks = _sum(parts)
        meanings = [marks.value(written)] if marks.decimal else [written.under(mark) for mark in ".,"]
        if not any(value is not None and abs(value - total) < Decimal("0.00005") for value in meanings):
            raise Refusal(
                f"{where} states a total of {meanings[0]:,f}, and the amounts add up to {total:,f}. {_AGAIN}"
            )
        agreed["total"] = f"{total:f}"
    return agreed
