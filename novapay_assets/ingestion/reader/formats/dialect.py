"""Splits one record of delimited text into cells, tolerating the usual mistakes in quoting."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from novapay_assets.ingestion.reader import limits

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARS))


class Dialect(NamedTuple):
    """The separator and the escape character of a delimited file."""

    separator: str
    # The character that escapes a quote inside a quoted cell, in files that do not double the quote.
    escape: str | None = None

    def has_escapes(self, text: str) -> bool:
        return self.escape is not None and self.escape in text

    def reader(self, lines: Iterable[str]) -> Any:
        """Returns a strict `csv.reader` of lines whose escapes have been normalized."""
        return csv.reader(
            lines, delimiter=self.separator, escapechar=self.escape, skipinitialspace=True, strict=True
        )

    def normalize_escapes(self, text: str) -> str:
        """Prepares text for `reader`: doubles escaped quotes, and keeps an escape that escapes nothing."""
        if not (escape := self.escape):
            return text
        replacements = {'"': '""', escape: escape * 2, self.separator: escape + self.separator}
        return re.sub(
            f"{re.escape(escape)}(.?)", lambda found: replacements.get(found[1], escape + found[0]), text
        )

    def split(self, text: str) -> list[str] | None:
        """Returns one record's cells, or None if its quoting is malformed."""
        if '"' not in text and not self.has_escapes(text):
            return text.split(self.separator)
        cells = self._read(self.normalize_escapes(text))
        # The line is not valid CSV without escapes, so a backslash before a quote can only be an escape.
        if cells is None and not self.escape and '\\"' in text:
            escaped = self._replace(escape="\\")
            cells = escaped._read(escaped.normalize_escapes(text))
        return cells or self._read(self._repair_quotes(self.normalize_escapes(text)))

    def _read(self, text: str) -> list[str] | None:
        with suppress(csv.Error):
            return next(self.reader([text]))
        return None

    def _repair_quotes(self, text: str) -> str:
        """Repairs the cells that continue after their closing quote.

        Blanks there are padding, and are removed. If text follows, as in `"Le Zinc" Bar`, the quotes are part
        of the value.
        """
        s, blank = re.escape(self.separator), "[ \t\xa0]".replace(self.separator, "")

        def repair(cell: re.Match[str]) -> str:
            return cell[1] if not cell[2].strip() else '"' + cell[0].replace('"', '""') + '"'

        after = rf'{blank}*(?={s}|$)|(?= )[^{s}"\n]*(?={s}|$)'
        return re.sub(rf'(?:^|(?<={s})){blank}*+("(?:[^"]|"")*+")({after})', repair, text)
