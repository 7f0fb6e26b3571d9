"""Merges a Delta table's small files.

`OPTIMIZE` would rewrite a growing file each time that it ran, and lose the order by which reads skip files.
Here only neighbours are merged, and only once that at least triples the largest of them. So a row is
rewritten a handful of times in its life, and never once its file is large.
"""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.transaction import AddAction, RemoveAction

from novapay_assets.lake import durability, shapes
from novapay_assets.lake.frames import open_parquet
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage import Folder
from novapay_assets.lake.store import SIGNED

# A row of `get_add_actions`: path, size_bytes, num_records, and min.X, max.X and null_count.X.
File = dict[str, Any]

FEWEST_FILES = 4
LARGE_BYTES = 8 * 2**20
# What one call may rewrite: this bounds its time and its memory.
BUDGET_BYTES = 3 * LARGE_BYTES
# Below this, rewriting a file costs less than opening it again and again.
_TRIFLE_BYTES = 2**18
_ROW_GROUP = 32_768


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


def _statistics(files: Sequence[File]) -> str:
    """The files' own bounds, combined. A column that one of them has no bounds for gets none."""
    files = [file for file in files if file["num_records"]]
    stats: dict[str, Any] = {"minValues": {}, "maxValues": {}, "nullCount": {}}
    counted = [key for key in files[0] if key.startswith("null_count.")] if files else []
    for name in (key.removeprefix("null_count.") for key in counted):
        nulls = [file[f"null_count.{name}"] for file in files]
        if "." in name or None in nulls:
            continue
        stats["nullCount"][name] = sum(nulls)
        valued = [file for file in files if file[f"null_count.{name}"] < file["num_records"]]
        for bound, pick in (("min", min), ("max", max)):
            values: list[Any] = [file.get(f"{bound}.{name}") for file in valued]
            if values and all(type(value) in (int, str, date) for value in values):
                stats[f"{bound}Values"][name] = pick(values)
    return json.dumps({"numRecords": sum(file["num_records"] for file in files), **stats}, default=str)


def _merge(folder: Folder, table: Table, schema: pa.Schema, files: Sequence[File]) -> AddAction:
    """`schema` is the stored one, so that no column is lost. An older file may lack some of it."""
    sink, held = pa.BufferOutputStream(), schema.empty_table()
    with pq.ParquetWriter(sink, schema, compression="zstd", store_schema=False) as writer:
        for file in files:
            stored = open_parquet(folder.read(f"{table.name}/{unquote(file['path'])}"))
            for part in stored.iter_batches(_ROW_GROUP):
                held = pa.concat_tables([held, shapes.padded(pa.table(part), schema)])
                if held.num_rows >= _ROW_GROUP:
                    writer.write_table(held)
                    held = schema.empty_table()
        writer.write_table(held)
    name, data = f"part-{uuid.uuid4()}-merged.zstd.parquet", sink.getvalue().to_pybytes()
    folder.write(f"{table.name}/{name}", data)
    return AddAction(name, len(data), {}, int(time.time() * 1000), False, _statistics(files))


def compact(delta: DeltaTable, folder: Folder, table: Table, by: str, below: Any = None) -> bool:
    """Merges files that are neighbours in the column `by`, in one commit that changes no row.

    Files that reach `below` are left alone: they are about to be read, or replaced.
    """

    def is_settled(file: File) -> bool:
        # An empty file has no bounds. Another writer's file may lack them too, and is then left alone.
        reach = file.get(f"max.{by}")
        return file["num_records"] == 0 or (reach is not None and (below is None or reach < below))

    files = list(filter(is_settled, pa.table(delta.get_add_actions(flatten=True)).to_pylist()))
    files.sort(key=lambda file: (file[f"min.{by}"], file[f"max.{by}"]) if file["num_records"] else ())
    actions: list[AddAction | RemoveAction] = []
    spent = 0
    for run in merges(files):
        if spent >= BUDGET_BYTES:
            break
        spent += _size(run)
        actions.append(_merge(folder, table, shapes.stored_schema(delta), run))
        actions += [
            RemoveAction(file["path"], False, int(time.time() * 1000), file["size_bytes"], {}) for file in run
        ]
    if actions:
        delta.create_write_transaction(actions, "append", delta.schema(), commit_properties=SIGNED)
        delta.update_incremental()
        durability.sync(folder, [table.name])
    return bool(actions)
