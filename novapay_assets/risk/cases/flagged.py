"""Selects the flagged scores, at level alert or review, and groups them into cases.

A case is one customer's burst of alerts, which an analyst handles as one piece of work. The queue and the
alerts mart both use this module, and recompute only the days that `touched_days` returns.
"""

from collections.abc import Sequence
from datetime import date, timedelta

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import bucketed_window, collect, is_among
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk.tables import CHARGEBACKS, RISK_SCORES


def flagged_scores(snapshot: Snapshot, after: int = 0) -> DataFrame:
    return snapshot.upto(RISK_SCORES, after).where(F.col("level") != "low")


def touched_days(snapshot: Snapshot, after: int) -> list[date]:
    """Returns the days on which a later batch flagged a transaction, or changed its case or verdict."""
    lake, days = snapshot.lake, []
    labelled_in = snapshot.batches_with("labels")

    def days_of_alerts(named: DataFrame, key: str | list[str]) -> DataFrame:
        return flagged_scores(snapshot).join(named, key, "left_semi").select("business_date")

    if snapshot.has_rows(RISK_SCORES, ("level", "!=", "low"), after=after):
        # An alert can start a case that continues past midnight.
        days.append(flagged_scores(snapshot, after).select(F.explode(days_reached()).alias("business_date")))
    if labelled_in and len(snapshot.feeds) > 1 and lake.arrow(LABELS, ["feed"])["feed"].null_count:
        # When a second feed uses an alert's id, a label that names no feed can stop applying to the alert.
        unnamed = snapshot.upto(LABELS).where(F.col("feed").isNull()).select("transaction_id")
        used = unnamed.join(snapshot.upto(RISK_SCORES, after), "transaction_id", "left_semi")
        days.append(days_of_alerts(used, "transaction_id"))
    if max(labelled_in, default=0) > after:
        judged = snapshot.upto(LABELS, after).select("transaction_id")
        if retracted := snapshot.retracted_rows(LABELS, after):
            judged = judged.union(retracted.select("transaction_id"))
        days.append(days_of_alerts(judged, "transaction_id"))
    if snapshot.has_rows(CHARGEBACKS, after=after):
        moved = snapshot.upto(CHARGEBACKS).join(snapshot.upto(CHARGEBACKS, after), "position", "left_semi")
        days.append(days_of_alerts(moved, ID))
    return sorted({row["business_date"] for each in days for row in collect(each.distinct())})


def near_days(scores: DataFrame, days: Sequence[date] | None) -> DataFrame:
    """Returns the scores of these days, and of the day before each, on which their cases can start.

    None means all days.
    """
    if days is None:
        return scores
    days_before = (each - timedelta(1) for each in days if each > date.min)
    return scores.where(is_among("business_date", {*days, *days_before}))


def with_cases_on(scores: DataFrame, days: Sequence[date] | None) -> DataFrame:
    """Returns the scores of these days, each with its `case_id`. None means all days."""
    rows = with_case(near_days(scores, days))
    return rows if days is None else rows.where(F.col("business_date").isin(list(days)))


# An alert joins the customer's case if it comes at most this long after the previous one.
GAP = timedelta(hours=3)


def days_reached() -> Column:
    """Returns the days whose cases an alert can belong to: its own and the next.

    A case is traced back through the previous day at most, so one day's cases need only two days of scores.
    """
    return F.array("business_date", F.date_add("business_date", 1))


def with_case(flagged: DataFrame) -> DataFrame:
    """Adds `case_id`. A transaction without a customer is a case of its own."""
    customer = F.coalesce("customer_id", "record_id")
    seen = flagged.withColumn("for_day", F.explode(days_reached()))
    in_time = bucketed_window(customer, customer, "for_day", "as_at", "position", "batch")
    is_same = (F.lag(customer).over(in_time) == customer) & (
        F.lag("for_day").over(in_time) == F.col("for_day")
    )
    since_last = F.unix_micros("as_at") - F.lag(F.unix_micros("as_at")).over(in_time)
    opens = F.coalesce(~is_same | (since_last > GAP // timedelta(microseconds=1)), F.lit(True))
    opener = F.last("opener", ignorenulls=True).over(in_time.rowsBetween(Window.unboundedPreceding, 0))
    return (
        seen.withColumn("opener", F.when(opens, F.col("record_id")))
        .withColumn("case_id", opener)
        .where(F.col("for_day") == F.col("business_date"))
        .drop("for_day", "opener")
    )
