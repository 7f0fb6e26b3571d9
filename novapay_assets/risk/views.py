"""Labels, tied to the transactions that were known at a batch."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk import labels
from novapay_assets.risk.tables import RISK_SCORES


def labels_with_feed(snapshot: Snapshot, stated: DataFrame, scored: DataFrame | None = None) -> DataFrame:
    """Labels, each with the feed that it is about, going by the stored scores or by these."""
    if len(snapshot.feeds) == 1:
        return stated.withColumn("feed", F.coalesce("feed", F.lit(snapshot.feeds[0])))
    if stated.where(F.col("feed").isNull()).isEmpty():
        return stated
    return labels.with_feed(stated, scored or snapshot.upto(RISK_SCORES))


def latest_labels(snapshot: Snapshot, stated: DataFrame) -> DataFrame:
    """Of these labels, each transaction's latest."""
    return labels.standing(labels_with_feed(snapshot, stated))
