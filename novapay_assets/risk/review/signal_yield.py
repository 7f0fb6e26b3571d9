"""Counts what became of the alerts and reviews that each signal took part in."""

from datetime import timedelta

from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import Row, collect, one
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk.cases import queue
from novapay_assets.risk.cases.flagged import flagged_scores
from novapay_assets.risk.labels.views import with_verdicts
from novapay_assets.risk.weeks import percent

COLUMNS = ("signal", "flagged", "fraud", "good", "unjudged", "fraud_percent")
DAYS = 90


def by_signal(snapshot: Snapshot) -> list[Row]:
    """Returns a row for each signal, over the DAYS up to the newest alert or review, the busiest first.

    `fraud_percent` is of all that was flagged, since many teams label only the frauds. These are the stored
    scores. `novapay backtest` computes what a policy would have flagged instead.
    """
    flagged = flagged_scores(snapshot)
    if not (newest := one(flagged.agg(F.max("business_date").alias("day")))["day"]):
        return []
    recent = flagged.where(F.col("business_date") > newest - timedelta(DAYS))
    judged = with_verdicts(snapshot, queue.counted(snapshot, recent).select(*ID, "reasons"), recent)
    counts = (
        judged.select("verdict", F.explode("reasons").alias("signal"))
        .groupBy("signal")
        .agg(
            F.count("*").alias("flagged"),
            *(F.count_if(F.col("verdict") == name).alias(name) for name in ("fraud", "good")),
            F.count_if(F.col("verdict").isNull()).alias("unjudged"),
        )
    )
    return [
        row | {"fraud_percent": percent(row["fraud"], row["flagged"])}
        for row in collect(counts.orderBy(F.desc("flagged"), "signal"))
    ]
