"""Removes what a Delta table no longer needs: old log entries, replaced files, and abandoned drafts."""

import time
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from deltalake import DeltaTable
from deltalake.fs import DeltaStorageHandler

from novapay_assets.lake.delta import data_files, durability
from novapay_assets.lake.storage.folders import Folder

# Each opening of a table lists its log, so the log is bounded by count, where Delta would bound it by age.
KEPT_VERSIONS = 100
# The log is cut only at a checkpoint this old, so that a reader that has just listed it finds its files.
LOG_GRACE_SECONDS = 60
# An unused file is kept this long, since a query or a write may still need it.
FILE_GRACE_SECONDS = 3600


def delete(folder: Folder, keys: Iterable[str]) -> None:
    # An object store's client would not see the local drafts that it leaves when killed, named `file#1`.
    remote = DeltaStorageHandler(folder.url) if "://" in folder.url else None
    for key in keys:
        if remote:
            remote.delete_file(key)
        else:
            Path(folder.url, key).unlink(missing_ok=True)


def checkpoint(delta: DeltaTable, folder: Folder, name: str) -> None:
    """Checkpoints the table, and cuts its log at an older checkpoint, from which the rest can be read."""
    delta.create_checkpoint()
    durability.sync_checkpoint(folder, name, delta.version())
    settled = time.time() - LOG_GRACE_SECONDS
    log = [
        (int(entry_name[1]), entry)
        for entry in folder.list(f"{name}/_delta_log")
        if (entry_name := durability.LOG_FILE.match(entry.key.rpartition("/")[2]))
    ]
    cut = max(
        (
            version
            for version, entry in log
            if entry.key.endswith(".checkpoint.parquet")
            and version <= delta.version() - KEPT_VERSIONS
            and entry.changed_at <= settled
        ),
        default=0,
    )
    # The oldest go first, so that a process that is killed here leaves no gap in the log.
    delete(folder, [entry.key for version, entry in sorted(log) if version < cut])


def _is_spent(name: str) -> bool:
    """Whether an unused file is data or a draft, and so may be deleted. Any other file is not ours."""
    if name.startswith("_delta_log/"):
        return name.endswith((".tmp", ".tmp.crc")) or "#" in name
    return ".parquet" in name


def vacuum(delta: DeltaTable, folder: Folder, name: str, doomed: Iterable[str]) -> list[str]:
    """Deletes the files that the last call found unused, if they still are. Gives those newly unused.

    With the calls `FILE_GRACE_SECONDS` apart, a file outlives its last use by that much, whatever its age.
    Delta's own vacuum would need the log to remember each removal for as long, which slows every read.
    """
    stored = [entry.key.removeprefix(f"{name}/") for entry in folder.list(name)]
    delta.update_incremental()
    used = {unquote(file["path"]) for file in data_files.files_of(delta)}
    # Spark keeps a checksum beside each local file.
    used |= {f".{path}.crc" for path in used}
    unused = {path for path in stored if path not in used and _is_spent(path)}
    delete(folder, [f"{name}/{path}" for path in unused.intersection(doomed)])
    return sorted(unused.difference(doomed))
