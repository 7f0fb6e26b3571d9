"""Small results that are carried from one batch to a later one, so that the past is not read again.

Each follows from the facts up to its batch. Losing one costs time, and changes no answer.
"""

import json
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from pyarrow import feather

from novapay_assets import __version__
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.storage.folders import OWN


class CachedAggregate(NamedTuple):
    name: str
    schema: pa.Schema
    # All else that the result depends on.
    given: str = ""

    @property
    def _key(self) -> str:
        return f"{OWN}/notes/{self.name}.arrow"

    def _origin(self, snapshot: Snapshot, batch: int) -> str:
        """A restored lake may have another batch of the same number, with another start."""
        started_at = snapshot.commit_log.batch(batch).started_at.isoformat()
        return json.dumps([__version__, self.schema.names, snapshot.lake.identity, started_at, self.given])

    def recall(self, snapshot: Snapshot) -> tuple[pa.Table, int]:
        """The last result that the snapshot can build on, and its batch. That of batch 0 is empty."""
        with suppress(OSError, pa.ArrowException):
            rows = pa.ipc.open_file(snapshot.lake.folder.read(self._key)).read_all()
            batch, origin = (rows.schema.metadata[name].decode() for name in (b"batch", b"origin"))
            if int(batch) <= snapshot.batch and origin == self._origin(snapshot, int(batch)):
                return rows.cast(self.schema), int(batch)
        return self.schema.empty_table(), 0

    def keep(self, snapshot: Snapshot, rows: pa.Table) -> None:
        notes = {"batch": str(snapshot.batch), "origin": self._origin(snapshot, snapshot.batch)}
        packed = pa.BufferOutputStream()
        # Parquet takes several times as long, and each pass writes these.
        feather.write_feather(rows.cast(self.schema).replace_schema_metadata(notes), packed, "lz4")
        snapshot.lake.folder.write(self._key, packed.getvalue().to_pybytes())
