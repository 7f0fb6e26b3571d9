"""Distributes the reading of files over the engine's executors."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from novapay_assets.lake.engine.driver_upload import upload_from_driver
from novapay_assets.lake.store import Lake


def map_on_executors(
    lake: Lake, jobs: Sequence[Any], work: Callable[[list[Any]], Iterator[pa.RecordBatch]], schema: Any
) -> DataFrame:
    """Splits `jobs` into one share per task, runs `work` on each share, and returns the rows produced.

    If the engine's executors cannot read the storage, all the work runs on the driver instead.
    """
    if not lake.engine.reads_storage:
        return upload_from_driver(lake, work(list(jobs)), schema)
    tasks = min(len(jobs), lake.engine.parallelism)
    shares = [pickle.dumps(jobs[task::tasks]) for task in range(tasks)]

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for task in batch["id"].to_pylist():
                yield from work(pickle.loads(shares[task]))

    # `range` puts exactly one row in each partition. `repartition` deals rows from random starting points,
    # which would leave some tasks with no share and others with two.
    return lake.spark.range(0, tasks, 1, tasks).mapInArrow(run, schema)
