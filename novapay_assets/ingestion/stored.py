"""Reads a batch's records from bronze, for the steps that follow it."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import BRONZE, PARSED
from novapay_assets.lake.schema import batch_of
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settings import Kind


def records_of(snapshot: Snapshot, kind: Kind) -> DataFrame:
    """Returns the batch's records from one landing folder."""
    return snapshot.in_batch(BRONZE).where(F.col("kind") == kind)


def usable_values(snapshot: Snapshot, kind: Kind) -> DataFrame:
    """Returns the batch's records that have no problem, with one column for each parsed value."""
    usable = records_of(snapshot, kind).where(F.col("problem").isNull())
    return usable.select(f"{PARSED[kind].name}.*", "position", "arrived_at")


def records_to_apply(snapshot: Snapshot, kind: Kind) -> DataFrame:
    """Returns the usable records to apply to a table that keeps only the latest record of each key.

    These are normally the batch's own records. But a record that the batch retracts may have replaced an
    older value, so every record since the batch of the first retracted one is then applied again.
    """
    retracted = snapshot.retracted(kind, after=snapshot.batch - 1)
    first = min((batch_of(each.first) for each in retracted), default=snapshot.batch)
    records = snapshot.upto(BRONZE, first - 1).where((F.col("kind") == kind) & F.col("problem").isNull())
    return snapshot.without_retracted(records, kind)
