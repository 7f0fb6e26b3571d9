"""Merges a Delta table's small files.

Delta's `OPTIMIZE` would rewrite a growing file every time it ran, and would lose the ordering by which reads
skip files. This module merges only neighbouring files, and only when the result is at least three times the
size of the largest of them. So a row is rewritten a handful of times in its life, and never once its file is
large.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError

from novapay_assets.lake.delta import data_files, durability, evolution
from novapay_assets.lake.delta.data_files import Action, File
from novapay_assets.lake.delta.logs import IF_UNCHANGED
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage.folders import Folder

FEWEST_FILES = 4
LARGE_BYTES = 8 * 2**20
# Roughly how much one call of `compact` may rewrite. This bounds its time and memory.
BUDGET_BYTES = 3 * LARGE_BYTES
# Files that together are smaller than this are always merged:
# that is cheaper than opening each of them in every read.
_TINY_BYTES = 2**18


def _size(files: Sequence[File]) -> int:
    return sum(file["size_bytes"] for file in files)


def merges(files: Sequence[File]) -> Iterator[Sequence[File]]:
    """Yields the runs of neighbouring files that are worth merging."""
    stack = [files]
    while stack:
        if len(run := stack.pop()) < FEWEST_FILES:
            continue
        index, largest = max(enumerate(file["size_bytes"] for file in run), key=lambda each: each[1])
        if largest >= LARGE_BYTES or (_size(run) > _TINY_BYTES and _size(run) < 3 * largest):
            # The largest file is not worth rewriting, so try the files on each side of it.
            stack += [run[index + 1 :], run[:index]]
            continue
        count, size = 0, 0
        while count < len(run) and size < BUDGET_BYTES:
            count, size = count + 1, size + run[count]["size_bytes"]
        yield run[:count]
        stack.append(run[count:])


def compact(delta: DeltaTable, folder: Folder, table: Table, by: str, below: Any = None) -> None:
    """Merges files that are neighbours in the column `by`, in one Delta commit that changes no row.

    A file with a value of `below` or more is left alone, because it is about to be read or replaced.
    """

    def can_merge(file: File) -> bool:
        # An empty file has no statistics, and can be merged.
        # Another program's file may lack them too, and is left alone.
        highest = file.get(f"max.{by}")
        return file["num_records"] == 0 or (highest is not None and (below is None or highest < below))

    files = list(filter(can_merge, data_files.files_of(delta)))
    files.sort(key=lambda file: (file[f"min.{by}"], file[f"max.{by}"]) if file["num_records"] else ())
    actions: list[Action] = []
    rewritten_bytes, schema = 0, evolution.stored_schema(delta)
    for run in merges(files):
        if rewritten_bytes >= BUDGET_BYTES:
            break
        rewritten_bytes += _size(run)
        rows = data_files.read(folder, table, schema, run)
        actions.append(data_files.write(folder, table, schema, rows, is_merge=True))
        actions += [data_files.removal(file, is_merge=True) for file in run]
    if actions:
        # If the table has a newer version, another writer may have merged the same files.
        # The next upkeep tries again.
        with suppress(CommitFailedError):
            delta.create_write_transaction(actions, "append", delta.schema(), commit_properties=IF_UNCHANGED)
        delta.update_incremental()
        durability.sync(folder, [table.name])
