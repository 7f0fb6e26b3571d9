"""Hands rows from the driver to an engine whose own Python workers cannot reach storage."""

from collections.abc import Iterable

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from novapay_assets.lake.store import Lake


def upload_from_driver(lake: Lake, batches: Iterable[pa.RecordBatch], schema: StructType | str) -> DataFrame:
    return lake.scratch_space.upload(batches, schema)
