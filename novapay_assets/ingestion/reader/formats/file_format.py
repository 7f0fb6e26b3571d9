"""The base class of the file formats."""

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
    """A file's format, with what is needed to find its records again, such as its encoding and header line.

    It is stored as JSON in `files.reading`, so the names of its fields must not change.
    """

    # Whether an extra or a missing cell moves the following cells into other columns.
    cells_may_shift: ClassVar[bool] = False

    format: str
    # The names in the header. It is empty for JSON, in which each record names its own fields.
    columns: tuple[str, ...] = ()

    @property
    def point_is_decimal(self) -> bool:
        """Returns whether the format implies that the point in 1.234 is a decimal point."""
        return False

    @property
    def stated_records(self) -> int | None:
        """Returns the number of records that the file declares outside its rows, if it declares one."""
        return None

    @abstractmethod
    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        """Yields the file's records in blocks, as text."""

    def raw(self, rows: Rows, masked: pa.Array) -> pa.Array:
        """Returns each record's text for bronze, rebuilt from the cells in the rows marked in `masked`.

        This default is for formats whose records have no text of their own. It joins the cells with tabs.
        """
        return self._as_lines(rows, rows.errors.is_null(), "\t")

    def describe(self) -> list[str]:
        """Returns the phrases that describe the format to the user."""
        return [self.format]

    def _as_lines(self, rows: Rows, where: pa.Array, separator: str) -> pa.Array:
        """Returns `rows.raw`, with the rows marked in `where` rebuilt as delimited lines."""
        if not where.true_count:
            return rows.raw

        def quoted(name: str) -> pa.Array:
            cells = rows.columns.get(name, pa.nulls(len(rows), TEXT)).filter(where)
            wrapped = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
            return pc.if_else(matches(cells, rf'["\n\x{ord(separator):02x}]'), wrapped, cells)

        lines = pc.binary_join_element_wise(*map(quoted, self.columns), separator, null_handling="replace")
        return pc.replace_with_mask(rows.raw, where, lines)
