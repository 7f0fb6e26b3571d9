"""Computes declared features for stored scores, with the values that each would have had in its own batch.

A backtest or a fit needs this for features that the policy in force at the time did not declare.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import collect, is_in_periods, look_up
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk import stored
from novapay_assets.risk.features import declared, history
from novapay_assets.risk.features.buckets import bucket_count
from novapay_assets.risk.features.builder import most_in_reach, reaches
from novapay_assets.risk.features.built_in import with_labels
from novapay_assets.risk.labels import fraud_scores, resolving
from novapay_assets.risk.labels.views import known_labels
from novapay_assets.risk.policy.context import Context
from novapay_assets.risk.policy.declared import Declared
from novapay_assets.risk.tables import RISK_SCORES


def with_declared(
    snapshot: Snapshot, rows: DataFrame, features: Mapping[str, Declared], context: Context
) -> DataFrame:
    """Adds a column for each declared feature to the rows of a `GroundTruth`."""
    if not features:
        return rows
    days = collect(rows.groupBy("business_date").count())
    dates, records = [day["business_date"] for day in days], sum(day["count"] for day in days)
    buckets = bucket_count(records, most_in_reach(snapshot, dates), snapshot.lake.engine.parallelism)
    earlier = _StoredHistory(snapshot, snapshot.upto(RISK_SCORES).where(F.col("role") != "repeat"), dates)

    featured = rows
    for group in declared.grouped(declared.with_a_key(rows, features, context), context):
        values = snapshot.lake.compute_once(group.compute(rows, earlier, buckets))
        featured = look_up(featured, values, "position")
    return featured


@dataclass(frozen=True)
class _StoredHistory:
    """The `declared.History` of stored scores: each version, with the batches during which it counted."""

    snapshot: Snapshot
    scores: DataFrame
    dates: list[date]

    def transactions(self, reach: timedelta, columns: list[str], indexed_by: str | None) -> DataFrame:
        return self._versions(self.scores.where(is_in_periods(reaches(self.dates, reach))), columns)

    def frauds(self, columns: list[str]) -> DataFrame:
        compute_once = self.snapshot.lake.compute_once
        labels = compute_once(resolving.of_frauds(known_labels(self.snapshot)))
        counted = fraud_scores.of_frauds(self.snapshot, self.snapshot).where(F.col("role") != "repeat")
        scores = compute_once(
            labels.select("transaction_id").distinct().join(counted, "transaction_id", "inner")
        )
        return with_labels(self._versions(scores, columns), labels)

    def _versions(self, scores: DataFrame, columns: list[str]) -> DataFrame:
        rows = stored.flat(scores, columns).select(*(set(columns) - {"replaced_at"}))
        return history.versions_by_batch(rows, *stored.replacements(self.snapshot))
