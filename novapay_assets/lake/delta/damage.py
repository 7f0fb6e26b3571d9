"""Says what is wrong with storage, where an engine would only name a file, or nothing."""

import errno
import os
from pathlib import Path
from urllib.parse import unquote

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from pyspark.errors import PySparkException

from novapay_assets.errors import NovapayError
from novapay_assets.lake.delta import data_files, durability
from novapay_assets.lake.storage.folders import Folder, LocalFolder

# What a table that is damaged past reading raises.
UNREADABLE = (NovapayError, DeltaError, PySparkException, OSError)
_SYSTEM_CAUSES = {
    errno.ENOSPC: "The disk is full. Free some space",
    errno.EDQUOT: "The disk quota is used up. Free some space",
    errno.EFBIG: "A file has reached the size that this process may write. Raise the limit",
    errno.EROFS: "The file system is read-only. Make it writable",
    errno.EACCES: "Permission was denied. Give this user access",
    errno.ENOTDIR: "A file stands where a folder should. Move it, or correct novapay.toml",
}


def system_cause(error: BaseException) -> str | None:
    """Engines pass on the system's words, wrapped in their own."""
    return next((cause for code, cause in _SYSTEM_CAUSES.items() if os.strerror(code) in str(error)), None)


def _damaged(folder: Folder, name: str, fault: str, remedy: str) -> NovapayError:
    return NovapayError(f"The table {folder.url}/{name} is damaged: {fault}. {remedy}")


def open_table(folder: Folder, name: str, remedy: str) -> DeltaTable:
    """Raises if the table lacks what was committed: Delta's readers take an emptied entry for no change."""
    if fault := durability.recover(folder, name):
        raise _damaged(folder, name, fault, remedy)
    place = f"{folder.url}/{name}"
    try:
        return DeltaTable(place)
    except (DeltaError, OSError) as error:
        if system_cause(error):
            raise
        # A listing that fails has a better reason to give than "not found".
        if not any(folder.list(f"{name}/_delta_log")):
            raise NovapayError(f"The table {place} is missing. {remedy}") from error
        cause = " ".join(str(error).split())[:300]
        raise NovapayError(f"The log of the table {place} cannot be read: {cause}. {remedy}") from error


def assert_whole(folder: Folder, name: str, remedy: str) -> None:
    """Raises if the table's log cannot be read, or a file that it names is gone or torn."""
    files = data_files.files_of(open_table(folder, name, remedy))
    sizes = {unquote(file["path"]): file["size_bytes"] for file in files}
    for path, fault in _file_faults(folder, name, sizes).items():
        if fault:
            raise _damaged(folder, name, f"{path} {fault}", remedy)


def _file_faults(folder: Folder, name: str, sizes: dict[str, int]) -> dict[str, str | None]:
    if isinstance(folder, LocalFolder):
        return {
            path: durability.file_fault(Path(folder.url, name, path), size) for path, size in sizes.items()
        }
    # An object is stored whole or not at all, so a listing tells as much as reading would.
    stored = {entry.key.removeprefix(f"{name}/"): entry.size for entry in folder.list(name)}
    return {
        path: f"has {stored[path]:,} bytes, not {size:,}" if path in stored else "is missing"
        for path, size in sizes.items()
        if stored.get(path) != size
    }
