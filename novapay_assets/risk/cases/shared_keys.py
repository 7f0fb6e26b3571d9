"""Scores by the values that they share, such as a device."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import spark_schema
from novapay_assets.lake.schema import TEXT
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk import stored
from novapay_assets.risk.policy import syntax
from novapay_assets.risk.policy.conditions import Reader


def with_keys(snapshot: Snapshot, scores: DataFrame, keys: Sequence[str]) -> DataFrame:
    """Each score once for each of these expressions that has a value in it: as `by`, and its `key`."""
    read = {name for by in keys for name in syntax.columns(syntax.tree(by))}
    columns = sorted({*ID, "position", "batch", "as_at", "customer_id", *read})
    rows = stored.flat(scores, columns).select(columns)

    def apply(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            reader = Reader(batch)
            for by in keys:
                key = reader.key(syntax.tree(by))
                keyed = batch.append_column("by", pa.repeat(by, len(batch))).append_column("key", key)
                yield keyed.filter(key.is_valid())

    return rows.mapInArrow(
        apply, StructType([*rows.schema, *spark_schema(pa.schema({"by": TEXT, "key": TEXT}))])
    )
