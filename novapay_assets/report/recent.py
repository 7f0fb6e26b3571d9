"""The latest alerts and latencies, as the status and the report show them."""

from datetime import timedelta

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.marts.definitions.latency import LATENCY
from novapay_assets.marts.views import published_mart
from novapay_assets.reference.versions import first_of
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets.settings import Home

_FILES = 100
_BATCHES = 1000
_DAYS_TRIED_FIRST = timedelta(days=7)
_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def _top(scores: DataFrame, most: int) -> list[Row]:
    shown = ("business_date", "transaction_id", "customer_id", "amount_eur", "score", "reasons")
    alerts = scores.where(F.col("level") == "alert").select(
        *shown, "position", F.coalesce("customer_id", "record_id").alias("who")
    )
    order = (F.desc("business_date"), F.desc("score"), F.desc("amount_eur"), F.asc("position"))
    best = first_of(alerts, ["who", "business_date"], *order)
    return collect(best.orderBy(*order).limit(most).select(*shown))


def top_alerts(snapshot: Snapshot, most: int) -> list[Row]:
    """The latest day's first, by score; one per customer and day, so that a burst does not fill the list."""
    if not snapshot.batch:
        return []
    scores = snapshot.upto(RISK_SCORES, after=max(snapshot.batch - _BATCHES, 0))
    # The last days usually fill the list, and then no older file is read.
    since = snapshot.commit_log.batch(snapshot.batch).started_at.date() - _DAYS_TRIED_FIRST
    found = _top(scores.where(F.col("business_date") >= since), most)
    return found if len(found) == most else _top(scores, most)


def recent_files(home: Home, snapshot: Snapshot) -> list[Row]:
    """The last rows of `mart_latency`, oldest first."""
    newest = published_mart(home, snapshot, LATENCY).orderBy(F.desc("batch"), F.desc("arrived_at"))
    return collect(newest.limit(_FILES))[::-1]


def latency_by_stage(files: list[Row]) -> list[Row]:
    """Each stage in a unit that suits it: an old export arrives months after its payments."""
    rows = []
    for stage in (name for name in LATENCY.mart.names if name.endswith("_s")):
        if seconds := [file[stage] for file in files if file[stage] is not None]:
            found = np.percentile(seconds, [50, 95])
            unit = next((name for name, size in _UNITS.items() if found[0] >= 2 * size), "seconds")
            median, p95 = (found / _UNITS[unit]).round(1).tolist()
            name = stage.removesuffix("_s").replace("_", " ")
            rows.append({"stage": name, "median": median, "p95": p95, "unit": unit})
    return rows
