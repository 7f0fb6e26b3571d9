"""Scored transactions, each once, with what has since become known of them."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.days import Days
from novapay_assets.books.tables import QUARANTINE_EVENTS
from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.frames import one
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk import history
from novapay_assets.risk.tables import FEATURES, RISK_SCORES
from novapay_assets.risk.views import latest_labels

# Labels without labelled_at that land long after their payments would make every payment look too recent.
_LONGEST_WAIT_DAYS = 120


@dataclass(frozen=True)
class Truth:
    # position, feed, transaction_id, business_date, each feature, and is_fraud: null where it is too soon.
    rows: DataFrame
    # A transaction up to this moment that has no label counts as good. None: none does.
    settled_until: datetime | None


def _settled_until(snapshot: Snapshot, judged: DataFrame, label_days: int | None) -> datetime | None:
    wait_days = (F.unix_seconds("labelled_at") - F.unix_seconds("as_at")) / 86_400
    found = one(
        judged.agg(
            F.max("labelled_at").alias("last_label"),
            F.max("as_at").alias("last_labelled"),
            F.percentile(F.when(F.col("is_fraud"), wait_days), 0.95).alias("wait_days"),
        )
    )
    if found["last_label"] is None:
        return None
    last_label = min(found["last_label"], snapshot.commit_log.batch(snapshot.batch).started_at)
    if label_days is not None:
        return last_label - timedelta(label_days)
    wait = min(max(math.ceil(found["wait_days"] or 0), 0), _LONGEST_WAIT_DAYS)
    # Nothing shows that anyone has looked past the last labelled transaction.
    return min(last_label - timedelta(wait), found["last_labelled"])


def read_truth(snapshot: Snapshot, days: Days, label_days: int | None = None) -> Truth:
    scores = snapshot.upto(RISK_SCORES)
    renamings = history.renamings(snapshot.upto(QUARANTINE_EVENTS))
    counted = scores.where(F.col("role") != "repeat")
    standing = history.standing(counted, history.updates(scores), renamings, snapshot.batch + 1)
    if not snapshot.batch or standing.where(days.include()).select("position").isEmpty():
        raise NovapayError(f"There is no score {days}. `novapay run` scores what has landed.")

    verdicts = latest_labels(snapshot, snapshot.upto(LABELS)).select(*ID, "is_fraud", "labelled_at")
    judged = snapshot.lake.compute_once(
        standing.select(*ID, "position", "as_at").join(verdicts, ID, "inner").drop(*ID)
    )
    until = _settled_until(snapshot, judged, label_days)
    is_settled = F.col("as_at") <= F.lit(until) if until else F.lit(False)
    rows = standing.where(days.include()).join(judged.select("position", "is_fraud"), "position", "left")
    features = (F.col(f"inputs.{name}") for name in FEATURES.names)
    is_fraud = F.coalesce("is_fraud", F.when(is_settled, False)).alias("is_fraud")
    return Truth(
        snapshot.lake.compute_once(rows.select("position", *ID, "business_date", *features, is_fraud)), until
    )
