"""How one line of a text table is split into cells."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from novapay_assets.ingestion.reader import limits

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARS))


class Dialect(NamedTuple):
    separator: str
    # What stands before a quote inside quotes, where that is not doubled.
    escape: str | None = None

    def has_escapes(self, text: str) -> bool:
        return self.escape is not None and self.escape in text

    def reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            lines, delimiter=self.separator, escapechar=self.escape, skipinitialspace=True, strict=True
        )

    def standard(self, text: str) -> str:
        """The text as `reader` needs it: an escaped quote is doubled, and an escape of nothing is itself."""
        if not (escape := self.escape):
            return text
        meant = {'"': '""', escape: escape * 2, self.separator: escape + self.separator}
        return re.sub(f"{re.escape(escape)}(.?)", lambda found: meant.get(found[1], escape + found[0]), text)

    def split(self, text: str) -> list[str] | None:
        """One record's cells, or None if its quotes are broken."""
        if '"' not in text and not self.has_escapes(text):
            return text.split(self.separator)
        cells = self._read(self.standard(text))
        # The line is no CSV as it stands, so a backslash before a quote can only be an escape.
        if cells is None and not self.escape and '\\"' in text:
            escaped = self._replace(escape="\\")
            cells = escaped._read(escaped.standard(text))
        return cells or self._read(self._mended(self.standard(text)))

    def _read(self, text: str) -> list[str] | None:
        with suppress(csv.Error):
            return next(self.reader([text]))
        return None

    def _mended(self, text: str) -> str:
        """Blanks after a closing quote are padding. With more, as in `"Le Zinc" Bar`, the quotes are text."""
        s, blank = re.escape(self.separator), "[ \t\xa0]".replace(self.separator, "")

        def mend(cell: re.Match[str]) -> str:
            return cell[1] if not cell[2].strip() else '"' + cell[0].replace('"', '""') + '"'

        after = rf'{blank}*(?={s}|$)|(?= )[^{s}"\n]*(?={s}|$)'
        return re.sub(rf'(?:^|(?<={s})){blank}*+("(?:[^"]|"")*+")({after})', mend, text)
