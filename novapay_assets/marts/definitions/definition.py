"""The definition of a mart: its table, and the function that computes its rows."""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame

from novapay_assets.lake.schema import Mart
from novapay_assets.lake.snapshot import Snapshot


@dataclass(frozen=True)
class Definition:
    mart: Mart
    # `rows(snapshot, after)` returns all the rows of each slice that the batches after `after` changed. If
    # `after` is 0, it returns the whole mart.
    rows: Callable[[Snapshot, int], DataFrame]
