"""A scratch lake that reads some of its tables from the real one, and never writes to that."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from deltalake import DeltaTable

from novapay_assets.lake.schema import Table
from novapay_assets.lake.store import Lake, create_table
from novapay_assets.settings import Settings


class ScratchLake(Lake):
    def __init__(self, base: Lake, url: str, settings: Settings, own: Collection[Table]) -> None:
        super().__init__(url, settings)
        self.base, self._own = base, {table.name for table in own}
        self.tables = sorted({*base.tables, *self._own})
        for table in own:
            create_table(self.location(table), table)

    def location(self, table: Table) -> str:
        return super().location(table) if table.name in self._own else self.base.location(table)

    def _open(self, name: str) -> DeltaTable:
        return super()._open(name) if name in self._own else self.base._open(name)

    def assert_writer(self) -> None:
        """Nobody else knows of this lake, so it needs no lock."""

    def sync(self) -> None:
        """Nor does it outlive its process."""


@contextmanager
def temporary(base: Lake, own: Collection[Table] = ()) -> Iterator[ScratchLake]:
    """In the system's temporary folder, on the embedded engine."""
    with tempfile.TemporaryDirectory(prefix="novapay-") as folder:
        yield ScratchLake(base, folder, Settings(), own)
