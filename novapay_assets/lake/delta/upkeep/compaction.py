"""Merges a Delta table's small files.

`OPTIMIZE` would rewrite a growing file each time that it ran, and lose the order by which reads skip files.
Here only neighbours are merged, and only once that at least triples the largest of them. So a row is
rewritten a handful of times in its life, and never once its file is large.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError

from novapay_assets.lake.delta import data_files, durability, shapes
from novapay_assets.lake.delta.data_files import Action, File
from novapay_assets.lake.delta.logs import IF_UNCHANGED
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage.folders import Folder

FEWEST_FILES = 4
LARGE_BYTES = 8 * 2**20
# What one call may rewrite: this bounds its time and its memory.
BUDGET_BYTES = 3 * LARGE_BYTES
# Below this, rewriting a file costs less than opening it again and again.
_TRIFLE_BYTES = 2**18


def _size(files: Sequence[File]) -> int:
    return sum(file["size_bytes"] for file in files)


def merges(files: Sequence[File]) -> Iterator[Sequence[File]]:
    """The runs of neighbours that are worth merging."""
    stack = [files]
    while stack:
        if len(run := stack.pop()) < FEWEST_FILES:
            continue
        at, largest = max(enumerate(file["size_bytes"] for file in run), key=lambda each: each[1])
        if largest >= LARGE_BYTES or (_size(run) > _TRIFLE_BYTES and _size(run) < 3 * largest):
            stack += [run[at + 1 :], run[:at]]
            continue
        count, size = 0, 0
        while count < len(run) and size < BUDGET_BYTES:
            count, size = count + 1, size + run[count]["size_bytes"]
        yield run[:count]
        stack.append(run[count:])


def compact(delta: DeltaTable, folder: Folder, table: Table, by: str, below: Any = None) -> None:
    """Merges files that are neighbours in the column `by`, in one commit that changes no row.

    Files that reach `below` are left alone: they are about to be read, or replaced.
    """

    def is_settled(file: File) -> bool:
        # An empty file has no bounds. Another writer's file may lack them too, and is then left alone.
        reach = file.get(f"max.{by}")
        return file["num_records"] == 0 or (reach is not None and (below is None or reach < below))

    files = list(filter(is_settled, data_files.files_of(delta)))
    files.sort(key=lambda file: (file[f"min.{by}"], file[f"max.{by}"]) if file["num_records"] else ())
    actions: list[Action] = []
    spent, schema = 0, shapes.stored_schema(delta)
    for run in merges(files):
        if spent >= BUDGET_BYTES:
            break
        spent += _size(run)
        rows = data_files.read(folder, table, schema, run)
        actions.append(data_files.write(folder, table, schema, rows, is_merge=True))
        actions += [data_files.removal(file, is_merge=True) for file in run]
    if actions:
        # If the table has moved on, another writer may have merged the same files. A later turn tries again.
        with suppress(CommitFailedError):
            delta.create_write_transaction(actions, "append", delta.schema(), commit_properties=IF_UNCHANGED)
        delta.update_incremental()
        durability.sync(folder, [table.name])
