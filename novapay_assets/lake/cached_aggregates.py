"""Small aggregates that are cached at one batch, so that a later batch need not read all history again.

Each can be computed from the facts up to its batch. Losing one costs time, and changes no result.
"""

import json
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from pyarrow import feather

from novapay_assets import __version__
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.storage.folders import INTERNAL_FOLDER


class CachedAggregate(NamedTuple):
    """An Arrow table that is stored in one file, with the batch that it was computed at."""

    name: str
    schema: pa.Schema
    # Everything besides the facts that the aggregate depends on. If this changes, the cache is ignored.
    given: str = ""

    @property
    def _key(self) -> str:
        return f"{INTERNAL_FOLDER}/notes/{self.name}.arrow"

    def _origin(self, snapshot: Snapshot, batch: int) -> str:
        """Returns the text that must be unchanged for a cache of this batch to be valid.

        It includes the batch's start time, because a restored lake may have a different batch with the same
        number.
        """
        started_at = snapshot.commit_log.batch(batch).started_at.isoformat()
        return json.dumps([__version__, self.schema.names, snapshot.lake.identity, started_at, self.given])

    def recall(self, snapshot: Snapshot) -> tuple[pa.Table, int]:
        """Returns the cached rows and their batch, if the snapshot can build on them.

        Otherwise it returns an empty table and batch 0.
        """
        with suppress(OSError, pa.ArrowException):
            rows = pa.ipc.open_file(snapshot.lake.folder.read(self._key)).read_all()
            batch, origin = (rows.schema.metadata[name].decode() for name in (b"batch", b"origin"))
            if int(batch) <= snapshot.batch and origin == self._origin(snapshot, int(batch)):
                return rows.cast(self.schema), int(batch)
        return self.schema.empty_table(), 0

    def keep(self, snapshot: Snapshot, rows: pa.Table) -> None:
        """Caches the rows as the aggregate at the snapshot's batch."""
        metadata = {"batch": str(snapshot.batch), "origin": self._origin(snapshot, snapshot.batch)}
        packed = pa.BufferOutputStream()
        # Every pass writes these files, and Parquet would take several times as long.
        feather.write_feather(rows.cast(self.schema).replace_schema_metadata(metadata), packed, "lz4")
        snapshot.lake.folder.write(self._key, packed.getvalue().to_pybytes())
