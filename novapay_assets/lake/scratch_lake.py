"""A scratch lake that reads some of its tables from the real one, and never writes to that."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import pyarrow.compute as pc
from deltalake import DeltaTable

from novapay_assets.lake.catalog import Layout
from novapay_assets.lake.logs import create_table
from novapay_assets.lake.schema import Table
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import BATCHES
from novapay_assets.settings import Settings


class ScratchLake(Lake):
    def __init__(self, base: Lake, url: str, settings: Settings, own: Layout) -> None:
        super().__init__(url, settings)
        self.base, self._own = base, {table.name for tables in own.values() for table in tables}
        last = pc.max(base.arrow(BATCHES, ["batch"])["batch"]).as_py() if own else None
        self.contents = base.contents.extended(own, last or 0) if own else base.contents
        for table in chain(*own.values()):
            create_table(self.location(table), table)

    @property
    def remakes(self) -> Lake | None:
        return self.base if self._own else None

    def location(self, table: Table) -> str:
        return super().location(table) if table.name in self._own else self.base.location(table)

    def _open(self, name: str) -> DeltaTable:
        return super()._open(name) if name in self._own else self.base._open(name)

    def _mirrored(self, table: Table, after: int) -> str | None:
        return None if table.name in self._own else self.base._mirrored(table, after)

    def assert_writer(self) -> None:
        """Nobody else knows of this lake, so it needs no lock."""

    def sync(self) -> None:
        """This lake ends with its process, so nothing need reach the disk."""


@contextmanager
def temporary(base: Lake, own: Layout | None = None) -> Iterator[ScratchLake]:
    """Gives a scratch lake in the system's temporary folder, on the embedded engine."""
    with tempfile.TemporaryDirectory(prefix="novapay-") as folder:
        yield ScratchLake(base, folder, Settings(), own or {})
