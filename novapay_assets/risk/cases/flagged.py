"""Selects the flagged scores, at level alert or review, each with its case.

The queue and the alerts mart both use this module, and recompute only the days that `touched_days` returns.
"""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import collect, is_among, union, without_descriptions
from novapay_assets.lake.indexes.summaries import Summary
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk.cases.grouping import days_reached, with_case
from novapay_assets.risk.tables import CHARGEBACKS, RISK_SCORES

# The flagged scores, which are a small share of all, without their features and fields.
FLAGGED = Summary(
    "flagged",
    RISK_SCORES,
    pa.schema(
        (each.name, each.type)
        for each in RISK_SCORES.columns
        if not (pa.types.is_struct(each.type) or pa.types.is_map(each.type))
    ),
    lambda scores, _: scores.where(F.col("level") != "low"),
)


def flagged_scores(snapshot: Snapshot, days: Sequence[date] | None = None) -> DataFrame:
    """Returns those of these days, and of the day before each, where a case can start. None means all."""
    if days is None:
        return snapshot.summarised(FLAGGED)
    days_before = (each - timedelta(1) for each in days if each > date.min)
    return snapshot.summarised(FLAGGED, is_among("business_date", {*days, *days_before}))


def days_of_alerts(snapshot: Snapshot, key: str, named: DataFrame) -> DataFrame:
    """Returns the `business_date` of each flagged score that has one of the rows' values of `key`."""
    scores = snapshot.with_keys(RISK_SCORES, key, named.select(key)).where(F.col("level") != "low")
    return named.select(key).distinct().join(scores, key, "inner").select("business_date")


def touched_days(snapshot: Snapshot, after: int, *revised: DataFrame) -> list[date]:
    """Returns the days on which a later batch flagged a transaction, or changed its case or verdict.

    The days of the alerts with a `transaction_id` in `revised` are included.
    """
    lake, named = snapshot.lake, list(revised)
    labelled_in = snapshot.batches_with("labels")
    if labelled_in and len(snapshot.feeds) > 1 and lake.arrow(LABELS, ["feed"])["feed"].null_count:
        # When a second feed uses an alert's id, a label that names no feed can stop applying to the alert.
        unnamed = snapshot.upto(LABELS).where(F.col("feed").isNull()).select("transaction_id")
        named.append(unnamed.join(snapshot.upto(RISK_SCORES, after), "transaction_id", "left_semi"))
    if max(labelled_in, default=0) > after:
        named += filter(None, (snapshot.upto(LABELS, after), snapshot.retracted_rows(LABELS, after)))
    if snapshot.has_rows(CHARGEBACKS, after=after):
        named.append(
            snapshot.upto(CHARGEBACKS).join(snapshot.upto(CHARGEBACKS, after), "position", "left_semi")
        )
    days = []
    if named:
        ids = union(without_descriptions(each, ["transaction_id"]) for each in named)
        days.append(days_of_alerts(snapshot, "transaction_id", ids))
    if snapshot.has_rows(RISK_SCORES, ("level", "!=", "low"), after=after):
        # An alert can start a case that continues past midnight.
        new = snapshot.upto(RISK_SCORES, after).where(F.col("level") != "low")
        days.append(new.select(F.explode(days_reached()).alias("business_date")))
    return sorted({row["business_date"] for each in days for row in collect(each.distinct())})


def days_of_cases(days: Iterable[date]) -> list[date]:
    """Returns the days on which the cases of these days' alerts can have other alerts."""
    ordinals = {day.toordinal() + offset for day in days for offset in (-1, 0, 1)}
    return sorted(date.fromordinal(each) for each in ordinals if 1 <= each <= date.max.toordinal())


def with_cases_on(snapshot: Snapshot, columns: Sequence[str], days: Sequence[date] | None) -> DataFrame:
    """Returns these columns and the `case_id` of the flagged scores of these days. None means all days."""
    rows = with_case(flagged_scores(snapshot, days), columns)
    return rows if days is None else rows.where(F.col("business_date").isin(list(days)))
