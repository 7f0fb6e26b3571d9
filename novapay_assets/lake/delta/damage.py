"""Finds out what is wrong with a table or its storage, since an engine's error names a file at most."""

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

# The exceptions that reading a badly damaged table can raise.
UNREADABLE_TABLE_ERRORS = (NovapayError, DeltaError, PySparkException, OSError)
_SYSTEM_CAUSES = {
    errno.ENOSPC: "The disk is full. Free some space",
    errno.EDQUOT: "The disk quota is used up. Free some space",
    errno.EFBIG: "A file has reached the size that this process may write. Raise the limit",
    errno.EROFS: "The file system is read-only. Make it writable",
    errno.EACCES: "Permission was denied. Give this user access",
    errno.ENOTDIR: "There is a file where a folder should be. Move it, or correct novapay.toml",
}


def system_cause(error: BaseException) -> str | None:
    """Returns advice if the error comes from the operating system, such as a full disk.

    Engines wrap such errors in their own types, so this looks for the system's message in the text.
    """
    return next((cause for code, cause in _SYSTEM_CAUSES.items() if os.strerror(code) in str(error)), None)


def _damaged(folder: Folder, name: str, problem: str, remedy: str) -> NovapayError:
    return NovapayError(f"The table {folder.url}/{name} is damaged: {problem}. {remedy}")


def open_table(folder: Folder, name: str, remedy: str) -> DeltaTable:
    """Opens a table, and raises an error that ends with `remedy` if it has lost committed data.

    Delta's readers would not notice on their own: they treat an emptied log entry as a version with no
    changes.
    """
    if problem := durability.recover(folder, name):
        raise _damaged(folder, name, problem, remedy)
    url = f"{folder.url}/{name}"
    try:
        return DeltaTable(url)
    except (DeltaError, OSError) as error:
        if system_cause(error):
            raise
        # If storage cannot be listed, this raises with a more useful cause than "not found".
        if not any(folder.list(f"{name}/_delta_log")):
            raise NovapayError(f"The table {url} is missing. {remedy}") from error
        cause = " ".join(str(error).split())[:300]
        raise NovapayError(f"The log of the table {url} cannot be read: {cause}. {remedy}") from error


def assert_intact(folder: Folder, name: str, remedy: str) -> None:
    """Raises if the table's log cannot be read, or if one of its data files is missing or incomplete."""
    files = data_files.files_of(open_table(folder, name, remedy))
    sizes = {unquote(file["path"]): file["size_bytes"] for file in files}
    for path, problem in _file_problems(folder, name, sizes).items():
        if problem:
            raise _damaged(folder, name, f"{path} {problem}", remedy)


def _file_problems(folder: Folder, name: str, sizes: dict[str, int]) -> dict[str, str | None]:
    if isinstance(folder, LocalFolder):
        return {
            path: durability.file_problem(Path(folder.url, name, path), size) for path, size in sizes.items()
        }
    # A bucket stores an object completely or not at all, so comparing sizes is enough.
    stored = {entry.key.removeprefix(f"{name}/"): entry.size for entry in folder.list(name)}
    return {
        path: f"has {stored[path]:,} bytes, not {size:,}" if path in stored else "is missing"
        for path, size in sizes.items()
        if stored.get(path) != size
    }
