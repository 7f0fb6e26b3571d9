"""A Delta table's Parquet files, and the actions of its log that add and remove them.

The engine writes the files, and the driver writes the log. An engine's own Delta writer would commit
whenever it was done, even long after its process had lost the lock.
"""

import json
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.transaction import AddAction, RemoveAction

from novapay_assets.lake.delta import shapes
from novapay_assets.lake.engine.frames import open_parquet
from novapay_assets.lake.schema import TIME, Table
from novapay_assets.lake.storage.folders import Folder

# A row of `get_add_actions`: path, size_bytes, num_records, and min.X, max.X and null_count.X.
File = dict[str, Any]
Action = AddAction | RemoveAction

# The columns by which reads skip files. Statistics on the rest would only swell the log.
_SKIPPED_BY = (
    "batch",
    "entered_batch",
    "position",
    "kind",
    "business_date",
    "rate_date",
    "transaction_id",
    "role",
)
_ROW_GROUP = 32_768


def indexed(table: Table) -> list[str]:
    """The columns that have statistics in the log."""
    return [name for name in _SKIPPED_BY if name in table.names] or table.names[:1]


def files_of(delta: DeltaTable) -> list[File]:
    return pa.table(delta.get_add_actions(flatten=True)).to_pylist()


def _statistics(footer: pq.FileMetaData, table: Table) -> str:
    """A column that a row group has no bounds for gets none. Nor does a time, which the log would round."""
    stats: dict[str, Any] = {"minValues": {}, "maxValues": {}, "nullCount": {}}
    places = {footer.schema.column(at).path: at for at in range(footer.num_columns)}
    groups = [group for at in range(footer.num_row_groups) if (group := footer.row_group(at)).num_rows]
    for name in indexed(table):
        if name not in places or table.schema.field(name).type == TIME:
            continue
        found = [group.column(places[name]).statistics for group in groups]
        if not all(each is not None and each.has_null_count for each in found):
            continue
        stats["nullCount"][name] = sum(each.null_count for each in found)
        valued = [each for each in found if each.num_values]
        if valued and all(each.has_min_max for each in valued):
            stats["minValues"][name] = min(each.min for each in valued)
            stats["maxValues"][name] = max(each.max for each in valued)
    # deltalake misreads some escaped surrogate pairs.
    return json.dumps({"numRecords": footer.num_rows, **stats}, default=str, ensure_ascii=False)


def _name(label: str) -> str:
    return f"part-{uuid.uuid4()}{label and '.'}{label}.parquet"


def label_of(file: File) -> str:
    return file["path"].removesuffix(".parquet").partition(".")[2]


def _now() -> int:
    return int(time.time() * 1000)


def addition(
    name: str, size: int, footer: pq.FileMetaData, table: Table, *, is_merge: bool = False
) -> AddAction:
    return AddAction(name, size, {}, _now(), not is_merge, _statistics(footer, table))


def adopt(folder: Folder, table: Table, source: Folder, key: str, label: str = "") -> list[AddAction]:
    """Moves a file that the engine wrote into the table's folder, unless it is empty."""
    with source.open(key) as file:
        footer, size = pq.read_metadata(file), file.seek(0, 2)
    if not footer.num_rows:
        return []
    name = _name(label)
    folder.take(f"{table.name}/{name}", source, key)
    return [addition(name, size, footer, table)]


def write(
    folder: Folder, table: Table, schema: pa.Schema, parts: Iterable[pa.Table], *, is_merge: bool = False
) -> AddAction:
    """One file of these rows. `schema` is the stored one, so that no column is lost."""
    sink, held = pa.BufferOutputStream(), schema.empty_table()
    with pq.ParquetWriter(sink, schema, compression="zstd", store_schema=False) as writer:
        for part in parts:
            held = pa.concat_tables([held, part])
            if held.num_rows >= _ROW_GROUP:
                writer.write_table(held)
                held = schema.empty_table()
        writer.write_table(held)
    name, data = _name("merged" if is_merge else ""), sink.getvalue().to_pybytes()
    folder.write(f"{table.name}/{name}", data)
    return addition(name, len(data), open_parquet(data).metadata, table, is_merge=is_merge)


def read(folder: Folder, table: Table, schema: pa.Schema, files: Iterable[File]) -> Iterator[pa.Table]:
    """Their rows, a few at a time, in the stored schema. An older file may lack some of it."""
    for file in files:
        stored = open_parquet(folder.read(f"{table.name}/{unquote(file['path'])}"))
        for part in stored.iter_batches(_ROW_GROUP):
            yield shapes.padded(pa.table(part), schema)


def removal(file: File, *, is_merge: bool = False) -> RemoveAction:
    return RemoveAction(file["path"], not is_merge, _now(), file["size_bytes"], {})


def has_any(delta: DeltaTable, actions: Iterable[Action]) -> bool:
    """Whether the table has a file that these add."""
    added = {action.path for action in actions if isinstance(action, AddAction)}
    return any(file["path"] in added for file in files_of(delta))
