"""How one line of a text table is split into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from novapay_assets.ingestion import limits

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARS))


def _doubled(text: str, escape: str) -> str:
    """The text with each escaped quote doubled, as CSV has it."""
    mark = re.escape(escape)
    return re.sub(rf'{mark}(["{mark}])', lambda found: found[1].replace('"', '""'), text)


class Dialect(NamedTuple):
    separator: str
    # What stands before a quote inside quotes, where that is not doubled.
    escape: str | None = None

    def has_escapes(self, text: str) -> bool:
        return self.escape is not None and self.escape in text

    def reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)

    def standard(self, text: str) -> str:
        return _doubled(text, self.escape) if self.escape else text

    def split(self, text: str) -> list[str] | None:
        """One record's cells, or None if its quotes are broken."""
        text = self.standard(text)
        if '"' not in text:
            return text.split(self.separator)
        for reading in self._readings(text):
            with suppress(csv.Error):
                return next(self.reader([reading]))
        return None

    def _readings(self, text: str) -> Iterator[str]:
        yield text
        # The line is no CSV as it stands, so a backslash before a quote can only be an escape.
        if not self.escape and '\\"' in text:
            yield _doubled(text, "\\")
        yield self._mended(text)

    def _mended(self, text: str) -> str:
        """Blanks after a closing quote are padding. With more, as in `"Le Zinc" Bar`, the quotes are text."""
        s, blank = re.escape(self.separator), "[ \t\xa0]".replace(self.separator, "")

        def mend(cell: re.Match[str]) -> str:
            return cell[1] if not cell[2].strip() else '"' + cell[0].replace('"', '""') + '"'

        after = rf'{blank}*(?={s}|$)|(?= )[^{s}"\n]*(?={s}|$)'
        return re.sub(rf'(?:^|(?<={s})){blank}*+("(?:[^"]|"")*+")({after})', mend, text)
