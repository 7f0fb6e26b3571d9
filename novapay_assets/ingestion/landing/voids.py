"""Finds the file that a `void` decision names.

The file registry and the books both use this module, so they cannot disagree.
"""

from collections.abc import Iterable
from typing import Any

from novapay_assets.ingestion.landing import masked_paths

FileRow = dict[str, Any]
# The columns of `files` that these functions need.
COLUMNS = ("path", "kind", "feed", "sha256", "file_id", "records", "batch")


class NoSuchFile(LookupError):
    """The name matches no active transactions file, or more than one. The message says which."""


def matching_files(files: Iterable[FileRow], name: str) -> list[FileRow]:
    """Returns the rows of the transactions files that `name` matches, by id, hash or path.

    A path may leave out its leading folders, or begin above landing.
    """
    path = name.replace("\\", "/").removeprefix("./")
    files = [file for file in files if file["kind"] == "transactions"]
    # The registry stores a name that has a card number only in its masked form.
    for each in dict.fromkeys((path, masked_paths.masked(path))):
        if found := [file for file in files if each in (file["path"], file["file_id"], file["sha256"])] or [
            file for file in files if file["path"].endswith(f"/{each}") or each.endswith(f"/{file['path']}")
        ]:
            return found
    return []


def find_file(files: Iterable[FileRow], name: str) -> FileRow:
    """Returns the one file that `name` matches, or raises `NoSuchFile`.

    A file that grew has several rows. The result is its first row, with the total of `records` and the
    `last_batch`.
    """
    files = list(files)
    parts: dict[str, list[FileRow]] = {file["file_id"]: [] for file in matching_files(files, name)}
    for file in files:
        parts.get(file["file_id"], []).append(file)
    found = [
        rows[0] | {"records": sum(row["records"] for row in rows), "last_batch": rows[-1]["batch"]}
        for rows in parts.values()
    ]
    if not found:
        raise NoSuchFile(
            "no transactions file of that name is in the books, or it is void already. "
            "No other file can be voided"
        )
    if len(found) > 1:
        choices = ", ".join(
            f"{file['file_id']} ({file['path']}, {file['records']:,} records)" for file in found[-5:]
        )
        raise NoSuchFile(f"{len(found):,} files have that name. Give the id of one, such as {choices}")
    return found[0]
