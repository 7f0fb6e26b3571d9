"""The mart that fraud analysts read."""

from datetime import timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.frames import collect
from novapay_assets.lake.tables import LABELS, RISK_SCORES
from novapay_assets.lake.tables.schema import TEXT, TIME, Mart, column
from novapay_assets.payments import cases
from novapay_assets.payments.routing import ID
from novapay_assets.steps.known import Known
from novapay_assets.steps.marts.definition import Definition

_KEPT = (
    *("record_id", "feed", "transaction_id", "customer_id", "merchant_id", "transaction_date"),
    *("business_date", "amount_eur", "score", "level", "reasons", "policy_version", "scored_at", "batch"),
)
_MART = Mart(
    "mart_alerts",
    "Transactions at level alert or review, with their reasons, their case and their verdict.",
    (
        *map(RISK_SCORES.schema.field, _KEPT),
        column(
            "case_id",
            TEXT,
            "The record_id of the first in a customer's burst: each within 3 hours of the last.",
        ),
        column("verdict", TEXT, "fraud or good, by the latest label; null while there is none."),
        column("verdict_at", TIME, "That label's labelled_at."),
        column("verdict_reason", TEXT, "That label's reason."),
    ),
    sliced_by="business_date",
)


def _flagged(known: Known, after: int = 0) -> DataFrame:
    return known.facts(RISK_SCORES, after).where(F.col("level") != "low")


def _touched_days(known: Known, after: int) -> DataFrame:
    # An alert can start a case that goes on past midnight.
    days = _flagged(known, after).select(F.explode(cases.days_reached()).alias("business_date"))
    labelled_in = known.batches_with("labels")
    if labelled_in and len(known.feeds) > 1:
        # Another feed's use of an id can take a label that names no feed away from an alert.
        unnamed = known.facts(LABELS).where(F.col("feed").isNull()).select("transaction_id")
        if not unnamed.isEmpty():
            used = unnamed.join(known.facts(RISK_SCORES, after), "transaction_id", "left_semi")
            days = days.union(
                _flagged(known).join(used, "transaction_id", "left_semi").select("business_date")
            )
    if max(labelled_in, default=0) > after:
        judged = known.facts(LABELS, after).select("transaction_id")
        days = days.union(_flagged(known).join(judged, "transaction_id", "left_semi").select("business_date"))
    return days.distinct()


def _rows(known: Known, after: int) -> DataFrame:
    flagged, day = _flagged(known).select(*_KEPT, "position", "as_at"), F.col("business_date")
    if after:
        days = [row["business_date"] for row in collect(_touched_days(known, after))]
        if not days:
            return known.lake.empty(_MART)
        flagged = flagged.where(day.between(min(days) - timedelta(1), max(days)))
    rows = cases.with_case(flagged)
    if after:
        rows = rows.where(day.isin(days))
    stated = known.facts(LABELS).join(flagged.select("transaction_id"), "transaction_id", "left_semi")
    verdicts = known.standing_labels(stated).select(
        *ID,
        F.when(F.col("is_fraud"), "fraud").otherwise("good").alias("verdict"),
        F.col("labelled_at").alias("verdict_at"),
        F.col("reason").alias("verdict_reason"),
    )
    return rows.join(verdicts, ID, "left")


ALERTS = Definition(_MART, _rows)
