"""`mart_latency`: how long each transactions file took at each stage, from arrival to notification."""

import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.clock import now
from novapay_assets.lake.schema import ARRIVED_AT, BATCH, COUNT, FEED, REAL, TEXT, TIME, Mart, column
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import COMMITS
from novapay_assets.marts.definitions.definition import Definition

# The step in `commits` that records when a batch's alerts were first sent.
# A batch with no alerts has no such row.
NOTIFIED = "notifications"
_PUBLISHED = "bigquery_marts"
# For each step, the column that has its commit time.
_COMMIT_TIME_COLUMNS = {
    "bronze": "ingested_at",
    "risk_scores": "scored_at",
    _PUBLISHED: "published_at",
    NOTIFIED: "notified_at",
}


def _seconds(start: str, end: str) -> Column:
    return F.round((F.unix_micros(end) - F.unix_micros(start)).cast("double") / 1e6, 3)


def _last_final_batch(snapshot: Snapshot, after: int) -> int:
    """Returns the batch up to which this mart's published rows can no longer change.

    The rows of the previous publication were written before its finishing time was known, so they are written
    again. So are those of any earlier batch whose alerts were sent since the publication before that one.
    """
    late_steps = [("step", "in", [_PUBLISHED, NOTIFIED]), ("batch", "<=", after)]
    commits = snapshot.lake.arrow(COMMITS, filters=late_steps)
    # Ignore times in the future.
    # One from a wrong clock would stay the newest, and no later row would become final.
    commits = commits.filter(pc.field("finished_at") <= now())
    published = commits.filter(pc.field("step") == _PUBLISHED)["finished_at"]
    earlier = pc.max(published.filter(pc.less(published, pc.max(published))))
    if earlier.is_valid:
        commits = commits.filter(pc.field("finished_at") > earlier)
    return (pc.min(commits["batch"]).as_py() or after + 1) - 1


def _rows(snapshot: Snapshot, after: int) -> DataFrame:
    after = _last_final_batch(snapshot, after)
    files = (
        snapshot.upto(BRONZE, after)
        .where(F.col("kind") == "transactions")
        .groupBy("batch", "feed", F.col("_file").alias("path"), "arrived_at")
        .agg(
            F.count("*").alias("records"),
            F.median(_seconds("transaction.transaction_date", "arrived_at")).alias("median"),
        )
    )
    commit_times = (
        snapshot.upto(COMMITS, after)
        .groupBy("batch")
        .agg(
            *(
                F.min(F.when(F.col("step") == step, F.col("finished_at"))).alias(name)
                for step, name in _COMMIT_TIME_COLUMNS.items()
            )
        )
        .withColumn("published_at", F.coalesce("published_at", F.lit(now())))
    )
    return files.join(commit_times, "batch", "inner").withColumns(
        {
            "transaction_to_arrival_s": F.round("median", 3),
            "arrival_to_bronze_s": _seconds("arrived_at", "ingested_at"),
            "bronze_to_score_s": _seconds("ingested_at", "scored_at"),
            "score_to_publication_s": _seconds("scored_at", "published_at"),
            "score_to_notification_s": _seconds("scored_at", "notified_at"),
            "arrival_to_notification_s": _seconds("arrived_at", "notified_at"),
            "arrival_to_score_s": _seconds("arrived_at", "scored_at"),
        }
    )


LATENCY = Definition(
    Mart(
        "mart_latency",
        "One row per transactions file, with the seconds that each stage took.",
        (
            BATCH,
            FEED,
            column("path", TEXT, "The file's path in landing."),
            column("records", COUNT, "The number of records in the file."),
            ARRIVED_AT,
            column("ingested_at", TIME, "When bronze committed it."),
            column("scored_at", TIME, "When its scores were committed."),
            column(
                "published_at",
                TIME,
                "When its publication finished. Until the next one, when the rows were sent.",
            ),
            column("notified_at", TIME, "When its batch's alerts were sent to someone; null if none were."),
            column("transaction_to_arrival_s", REAL, "The provider's delay: the median over the file."),
            column("arrival_to_bronze_s", REAL, "From arrival to bronze."),
            column("bronze_to_score_s", REAL, "From bronze to score."),
            column("score_to_publication_s", REAL, "From score to the marts."),
            column("score_to_notification_s", REAL, "From score to the digest of alerts."),
            column("arrival_to_score_s", REAL, "From arrival to score: the delay that is due to NOVAPAY."),
            column("arrival_to_notification_s", REAL, "From arrival to when someone could act."),
        ),
        sliced_by="batch",
    ),
    _rows,
)
