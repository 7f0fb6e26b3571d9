"""A scratch lake that reads some of its tables from the real one, and never writes to that."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from deltalake import DeltaTable

from novapay_assets.lake.store import Lake, create_table
from novapay_assets.lake.tables import TABLES
from novapay_assets.lake.tables.schema import Table
from novapay_assets.settings import Settings


class Overlay(Lake):
    def __init__(self, base: Lake, url: str, settings: Settings, own: Collection[Table]) -> None:
        super().__init__(url, settings)
        self.base, self._own = base, {table.name for table in own}
        self.exists = base.exists
        for table in TABLES:
            if table.name in self._own:
                create_table(self.location(table), table)

    def location(self, table: Table) -> str:
        return super().location(table) if table.name in self._own else self.base.location(table)

    def delta(self, table: Table) -> DeltaTable:
        return super().delta(table) if table.name in self._own else self.base.delta(table)

    def assert_writer(self) -> None:
        """Nobody else knows of this lake, so it needs no lock."""

    def sync(self) -> None:
        """Nor does it outlive its process."""


@contextmanager
def temporary(base: Lake, own: Collection[Table] = ()) -> Iterator[Overlay]:
    """In the system's temporary folder, on the embedded engine."""
    with tempfile.TemporaryDirectory(prefix="novapay-") as folder:
        yield Overlay(base, folder, Settings(), own)
