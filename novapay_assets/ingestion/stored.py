"""A batch's records, as bronze has them."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import BRONZE, PARSED
from novapay_assets.lake.schema import batch_of
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settings import Kind


def records_of(snapshot: Snapshot, kind: Kind) -> DataFrame:
    """The batch's records from one landing folder."""
    return snapshot.in_batch(BRONZE).where(F.col("kind") == kind)


def usable_values(snapshot: Snapshot, kind: Kind) -> DataFrame:
    """The values of those that can be used, flat."""
    usable = records_of(snapshot, kind).where(F.col("problem").isNull())
    return usable.select(f"{PARSED[kind].name}.*", "position", "arrived_at")


def statements(snapshot: Snapshot, kind: Kind) -> DataFrame:
    """The batch's usable records, for a table that keeps only the last of each key.

    A record that the batch takes back may have overruled another. So all since that one are stated again.
    """
    cut = snapshot.retracted(kind, after=snapshot.batch - 1)
    first = min((batch_of(each.first) for each in cut), default=snapshot.batch)
    records = snapshot.upto(BRONZE, first - 1).where((F.col("kind") == kind) & F.col("problem").isNull())
    return snapshot.without_retracted(records, kind)
