"""Deals transactions, and the facts that concern them, into buckets that NumPy works out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import spark_schema
from novapay_assets.lake.schema import POSITION

# Fewer records than this are not worth a task.
FEWEST_IN_BUCKET = 20_000
# With more records than this, counting each of their history, a task would near serverless's 1 GB.
_MOST_IN_BUCKET = 400_000
# What puts a new transaction in its line.
PLACE = ("position", "batch", "role", *ID, "as_at", "replaced_at")

Compute = Callable[[pa.RecordBatch, pa.Table], tuple[pa.RecordBatch, dict[str, pa.Array]]]


def bucket_count(records: int, history: int, parallelism: int) -> int:
    """`history` is the most that they can have."""
    return max(
        min(parallelism, ceil(records / FEWEST_IN_BUCKET)), ceil((records + history) / _MOST_IN_BUCKET)
    )


def stretches(new: DataFrame, *key: str) -> DataFrame:
    """Whose history the transactions need, and of which period. `number` numbers the keys."""
    moment = F.unix_micros("as_at")
    has_versions = (F.col("role") != "first") | F.col("replaced_at").isNotNull()
    return new.groupBy(*key).agg(
        F.min("position").alias("number"),
        F.min(moment).alias("first"),
        F.max(moment).alias("last"),
        F.max(has_versions).alias("has_versions"),
    )


def ids_if_needed() -> dict[str, Column]:
    """Of history beside its `stretches`. An id settles a tie, and tells a transaction its own versions."""
    is_needed = (
        (F.unix_micros("as_at") >= F.col("first")) | F.col("has_versions") | F.col("replaced_at").isNotNull()
    )
    return {name: F.when(is_needed, F.col(name)) for name in ID}


def by_bucket(
    new: DataFrame, facts: DataFrame, key: str, buckets: int, compute: Compute, added: Sequence[pa.Field]
) -> DataFrame:
    """`position` and the added columns, for each new transaction that has the key."""
    schema = pa.schema([POSITION, *added])

    def apply(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows, known = [], []
        for batch in batches:
            # Only the new have a role. Most batches are all of one side, and need no copy.
            is_new = batch["role"].is_valid()
            if is_new.true_count:
                rows.append(batch.filter(is_new))
                batch = batch.filter(pc.invert(is_new))
            known.append(batch)
        if rows:
            ordered, found = compute(pa.concat_batches(rows), pa.Table.from_batches(known))
            columns = [ordered["position"], *(found[field.name] for field in added)]
            yield pa.record_batch(columns, names=schema.names)

    both = new.where(F.col(key).isNotNull()).unionByName(facts, allowMissingColumns=True)
    # Sail's applyInArrow takes several times the time and memory of this, and its cogroup refuses nulls.
    return both.repartition(buckets, key).mapInArrow(apply, spark_schema(schema))
