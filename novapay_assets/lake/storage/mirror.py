"""Copies on this machine of small parts of the tables in a bucket.

Each query would ask the bucket for a table's log and files again. A data file never changes, so it is
fetched once, and a query reads a local Delta table that has just the files that it can need.
"""

import hashlib
import os
import shutil
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.transaction import create_table_with_add_actions

from novapay_assets.lake.delta import data_files
from novapay_assets.lake.delta.data_files import File
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage.folders import Folder

# Of more than this, a query is better off fetching only the columns and files that it needs.
MAX_BYTES = 32 * 2**20
# No query runs for this long.
_UNUSED_SECONDS = 3600
_turn = threading.Lock()


@cache
def _root() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="novapay-mirror-")


def _place(*names: object) -> Path:
    return Path(_root().name, hashlib.sha256(repr(names).encode()).hexdigest()[:32])


def _fetched(folder: Folder, key: str) -> Path:
    if not (path := _place(folder.url, key)).exists():
        draft = path.with_suffix(".tmp")
        draft.write_bytes(folder.read(key))
        draft.rename(path)
    path.touch()
    return path


def _forget_unused() -> None:
    for path in Path(_root().name).iterdir():
        if time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _make(place: Path, table: Table, delta: DeltaTable, copies: list[Path]) -> None:
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir()
    added = []
    for copy in copies:
        os.link(copy, place / (name := f"{copy.name}.parquet"))
        added.append(data_files.addition(name, copy.stat().st_size, pq.read_metadata(copy), table))
    create_table_with_add_actions(
        str(place), delta.schema(), added, configuration=delta.metadata().configuration
    )


def of(folder: Folder, table: Table, delta: DeltaTable, after: int = 0) -> str | None:
    """A local table that has all the rows of the batches after this one. None if they are too many."""
    files: list[File] = [
        file for file in data_files.files_of(delta) if (file.get("max.batch") or after + 1) > after
    ]
    if sum(file["size_bytes"] for file in files) > MAX_BYTES:
        return None
    keys = sorted(f"{table.name}/{unquote(file['path'])}" for file in files)
    with _turn:
        place = _place(folder.url, table.name, delta.schema().to_json(), keys)
        # A cleaner of old temporary files may have taken some from a worker.
        place.parent.mkdir(mode=0o700, exist_ok=True)
        copies = [_fetched(folder, key) for key in keys]
        if len(list(place.glob("*.parquet"))) < len(keys) or not any(place.glob("_delta_log/*.json")):
            _make(place, table, delta, copies)
            with suppress(FileNotFoundError):
                _forget_unused()
        place.touch()
    return str(place)
