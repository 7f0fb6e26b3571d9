"""What a mart is."""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame

from novapay_assets.lake.engine.frames import collect, is_among
from novapay_assets.lake.schema import Mart
from novapay_assets.lake.snapshot import Snapshot


@dataclass(frozen=True)
class Definition:
    mart: Mart
    # rows(snapshot, after) gives each slice that the batches after `after` touched. From 0, it gives all.
    rows: Callable[[Snapshot, int], DataFrame]


def on_days_of(rows: DataFrame, changes: DataFrame) -> DataFrame:
    """The rows of each business date that `changes` has."""
    days = [row["business_date"] for row in collect(changes.select("business_date").distinct())]
    if not days:
        return rows.limit(0)
    return rows.where(is_among("business_date", days))
