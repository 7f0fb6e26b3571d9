"""The latency of the most recent files, as `novapay status` and the report show it."""

import numpy as np
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.marts.definitions.latency import LATENCY
from novapay_assets.marts.views import published_mart
from novapay_assets.settings import Home

_RECENT_FILES = 100
_SECONDS_PER_UNIT = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def recent_files(home: Home, snapshot: Snapshot) -> list[Row]:
    """Returns the latest rows of `mart_latency`, oldest first."""
    newest = published_mart(home, snapshot, LATENCY).orderBy(F.desc("batch"), F.desc("arrived_at"))
    return collect(newest.limit(_RECENT_FILES))[::-1]


def latency_by_stage(files: list[Row]) -> list[Row]:
    """Returns the median and the 95th percentile of each stage's latency.

    Each stage gets its own unit, because an old export arrives months after its payments but is scored in
    seconds.
    """
    rows = []
    for stage in (name for name in LATENCY.mart.names if name.endswith("_s")):
        if seconds := [file[stage] for file in files if file[stage] is not None]:
            percentiles = np.percentile(seconds, [50, 95])
            unit = next(
                (name for name, size in _SECONDS_PER_UNIT.items() if percentiles[0] >= 2 * size), "seconds"
            )
            median, p95 = (percentiles / _SECONDS_PER_UNIT[unit]).round(1).tolist()
            name = stage.removesuffix("_s").replace("_", " ")
            rows.append({"stage": name, "median": median, "p95": p95, "unit": unit})
    return rows
