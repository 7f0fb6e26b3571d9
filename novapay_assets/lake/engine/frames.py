"""Between DataFrames and Arrow, in the same way on every engine."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DataType, StructField, StructType

from novapay_assets.lake.schema import Table

Row = dict[str, Any]
Given = TypeVar("Given")
Got = TypeVar("Got")
_AT_ONCE = 3


def spark_type(kind: pa.DataType) -> DataType:
    if pa.types.is_struct(kind):
        return spark_schema(kind)
    return from_arrow_type(kind)


def spark_schema(fields: Iterable[pa.Field]) -> StructType:
    return StructType([StructField(field.name, spark_type(field.type)) for field in fields])


def null(kind: pa.DataType) -> Column:
    return F.lit(None).cast(spark_type(kind))


def _typed(field: pa.Field) -> Column:
    return F.col(field.name).cast(spark_type(field.type)).alias(field.name)


def conform(frame: DataFrame, table: Table, *more: str) -> DataFrame:
    """Exactly the table's columns and types, and any more that are named. A missing column fails here."""
    return frame.select(*map(_typed, table.columns), *more)


def id_hash(name: str = "transaction_id") -> Column:
    return F.xxhash64(name)


def is_among(name: str, values: Collection[Any]) -> Column:
    """There must be some values. Naming their range too lets the engine skip files."""
    return F.col(name).between(min(values), max(values)) & F.col(name).isin(sorted(values))


def first_of(rows: DataFrame, key: Sequence[str], *order: Column) -> DataFrame:
    """One row per key: the first in this order."""
    rank = F.row_number().over(Window.partitionBy(*key).orderBy(*order))
    return rows.withColumn("rank", rank).where(F.col("rank") == 1).drop("rank")


def file_id_of(record_id: str) -> Column:
    """A record's id is that of its file, a dash, and its number there."""
    return F.substring_index(record_id, "-", 1)


def shared_window(key: Column | str, *order: Column | str) -> WindowSpec:
    """Keys share partitions, since Sail pays for each. So `order` must keep a key's rows together."""
    return Window.partitionBy(F.pmod(F.xxhash64(key), F.lit(256))).orderBy(*order)


def open_parquet(data: bytes, **options: Any) -> pq.ParquetFile:
    """Spark stores times as INT96, which Arrow would read as nanoseconds. Those end in 2262."""
    return pq.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us", **options)


def collect(frame: DataFrame) -> list[Row]:
    """A small result. `DataFrame.collect` would give times in the host's zone."""
    return frame.toArrow().to_pylist(maps_as_pydicts="lossy")


def one(frame: DataFrame) -> Row:
    (row,) = collect(frame)
    return row


def in_parallel(run: Callable[[Given], Got], *each: Given) -> list[Got]:
    """Runs independent queries side by side: much of a small one is planning, on one core."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(run, each))


@contextmanager
def in_background(run: Callable[[], Got]) -> Iterator[Future[Got]]:
    """Runs a task beside the block. Both have ended when the block is left."""
    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(run)
        yield task
        task.result()


def union(frames: Iterable[DataFrame]) -> DataFrame:
    """Sail cannot group by a column that only some parts describe. Compute such a union once, first."""
    return reduce(lambda first, second: first.unionByName(second), frames)


def undescribed(frame: DataFrame, names: Iterable[str]) -> DataFrame:
    """These columns without their descriptions, so that their union can be grouped as it is."""
    return frame.select(*(F.coalesce(name, name).alias(name) for name in names))


def look_up(rows: DataFrame, found: DataFrame, on: str | list[str]) -> DataFrame:
    """A left join to a smaller or narrower frame. Unless it knows better, Sail holds the left side."""
    return found.join(rows, on, "right")


def with_arrow_columns(
    frame: DataFrame, fields: list[pa.Field], compute: Callable[[pa.RecordBatch], list[pa.Array]]
) -> DataFrame:
    """Adds columns that Arrow computes, on the executors."""

    def add(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            added = (values.cast(field.type) for field, values in zip(fields, compute(batch), strict=True))
            names = [*batch.column_names, *(field.name for field in fields)]
            yield pa.record_batch([*batch.columns, *added], names=names)

    return frame.mapInArrow(add, StructType([*frame.schema, *spark_schema(fields)]))


def aggregated(rows: pa.Table, key: list[str], *totals: tuple[str, str]) -> pa.Table:
    """A row for each `key`. Each total is a column and an Arrow function, and keeps its column's name."""
    found = rows.group_by(key).aggregate(list(totals))
    return found.select([*key, *map("_".join, totals)]).rename_columns([*key, *(name for name, _ in totals)])
