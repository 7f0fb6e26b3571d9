"""The scores at level alert or review, and which of their days need another look."""

from collections.abc import Sequence
from datetime import date, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import collect, is_among
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import of_batches
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk.cases import grouping
from novapay_assets.risk.tables import CHARGEBACKS, RISK_SCORES


def flagged_scores(snapshot: Snapshot, after: int = 0) -> DataFrame:
    return snapshot.upto(RISK_SCORES, after).where(F.col("level") != "low")


def touched_days(snapshot: Snapshot, after: int) -> list[date]:
    """Those on which the later batches flagged a transaction, or changed the case or the verdict of one."""
    lake, since, days = snapshot.lake, of_batches(after, snapshot.batch), []
    labelled_in = snapshot.batches_with("labels")

    def of_alerts(named: DataFrame, key: str | list[str]) -> DataFrame:
        return flagged_scores(snapshot).join(named, key, "left_semi").select("business_date")

    if lake.arrow(RISK_SCORES, ["batch"], [*since, ("level", "!=", "low")]):
        # An alert can start a case that goes on past midnight.
        days.append(
            flagged_scores(snapshot, after).select(F.explode(grouping.days_reached()).alias("business_date"))
        )
    if labelled_in and len(snapshot.feeds) > 1 and lake.arrow(LABELS, ["feed"])["feed"].null_count:
        # Another feed's use of an id can take a label that names no feed away from an alert.
        unnamed = snapshot.upto(LABELS).where(F.col("feed").isNull()).select("transaction_id")
        used = unnamed.join(snapshot.upto(RISK_SCORES, after), "transaction_id", "left_semi")
        days.append(of_alerts(used, "transaction_id"))
    if max(labelled_in, default=0) > after:
        judged = snapshot.upto(LABELS, after).select("transaction_id")
        if cut := snapshot.retracted_rows(LABELS, after):
            judged = judged.union(cut.select("transaction_id"))
        days.append(of_alerts(judged, "transaction_id"))
    if lake.arrow(CHARGEBACKS, ["batch"], since):
        moved = snapshot.upto(CHARGEBACKS).join(snapshot.upto(CHARGEBACKS, after), "position", "left_semi")
        days.append(of_alerts(moved, ID))
    return sorted({row["business_date"] for each in days for row in collect(each.distinct())})


def near_days(scores: DataFrame, days: Sequence[date] | None) -> DataFrame:
    """Those that the cases of these days can start with. None is all days."""
    if days is None:
        return scores
    days_before = (each - timedelta(1) for each in days if each > date.min)
    return scores.where(is_among("business_date", {*days, *days_before}))


def with_cases_on(scores: DataFrame, days: Sequence[date] | None) -> DataFrame:
    """Those of these days, each with its `case_id`."""
    rows = grouping.with_case(near_days(scores, days))
    return rows if days is None else rows.where(F.col("business_date").isin(list(days)))
