"""Rows made on the driver, handed to an engine whose own Python code cannot reach storage."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from novapay_assets.lake.store import Lake


def upload_from_driver(lake: Lake, batches: Iterable[pa.RecordBatch], schema: StructType | str) -> DataFrame:
    """Uploads the rows in parts, so the driver never holds all."""
    place, parts = lake.space.new(), 0
    for parts, batch in enumerate(batches, 1):
        file = pa.BufferOutputStream()
        pq.write_table(pa.table(batch), file)
        place.folder.write(f"{place.key}/{parts}.parquet", file.getvalue().to_pybytes())
    if not parts:
        return lake.spark.createDataFrame([], schema)
    return lake.spark.read.schema(schema).parquet(place.path)
