"""What the reader asks of a format."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from novapay_assets.ingestion.reader.content import Content
from novapay_assets.ingestion.reader.rows import Rows, matches
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.lake.schema import TEXT


class FileFormat(BaseModel, frozen=True):
    """Where a file's records are. Each format adds what it needs to find them again."""

    # Whether a stray or a missing cell moves the others to another column.
    cells_may_shift: ClassVar[bool] = False

    format: str
    # The header's names. JSON has none: each record names its own fields.
    columns: tuple[str, ...] = ()

    @property
    def point_is_decimal(self) -> bool:
        """Whether the format itself says that the text 1.234 is not a thousand and more."""
        return False

    @property
    def stated_records(self) -> int | None:
        """How many records the file says that it has, outside its rows."""
        return None

    @abstractmethod
    def scan(self, content: Content, source: Source) -> Iterator[Rows]: ...

    def raw(self, rows: Rows, masked: pa.Array) -> pa.Array:
        """Each record's text for bronze, written again where it is `masked`.

        A record that has no text of its own is its cells, with tabs between.
        """
        return self._as_lines(rows, rows.faults.is_null(), "\t")

    def describe(self) -> list[str]:
        return [self.format]

    def _as_lines(self, rows: Rows, where: pa.Array, separator: str) -> pa.Array:
        if not where.true_count:
            return rows.raw

        def quoted(name: str) -> pa.Array:
            cells = rows.columns.get(name, pa.nulls(len(rows), TEXT)).filter(where)
            wrapped = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
            return pc.if_else(matches(cells, rf'["\n\x{ord(separator):02x}]'), wrapped, cells)

        lines = pc.binary_join_element_wise(*map(quoted, self.columns), separator, null_handling="replace")
        return pc.replace_with_mask(rows.raw, where, lines)
