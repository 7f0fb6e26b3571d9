"""The marts as NOVAPAY's own commands read them. Nothing here calls BigQuery."""

import logging

from pyspark.sql import DataFrame

from novapay_assets.lake.engine.frames import conform
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.marts import publication
from novapay_assets.marts.definitions.definition import Definition
from novapay_assets.marts.warehouse import Warehouse
from novapay_assets.settings import Home

log = logging.getLogger(__name__)


def derived_mart(snapshot: Snapshot, definition: Definition) -> DataFrame:
    """Computes a whole mart from the lake, as it was at the snapshot's batch."""
    return conform(definition.rows(snapshot, 0), definition.mart)


def published_mart(home: Home, snapshot: Snapshot, definition: Definition) -> DataFrame:
    """Returns a mart as it was last published.

    A local mart is read from the warehouse. One in BigQuery is computed from the lake, at the last published
    batch.
    """
    if not home.settings.bigquery.project:
        warehouse = Warehouse(home.warehouse, snapshot.lake)
        warehouse.require_same_lake()
        if warehouse.is_empty and snapshot.commit_log.cursor(publication.NAME):
            log.warning(
                f"{definition.mart.name} reads as empty, because marts are missing from {home.warehouse}. "
                "`novapay run` fills them again."
            )
        return warehouse.read(definition.mart)
    batch = min(snapshot.batch, snapshot.commit_log.cursor(publication.NAME))
    return derived_mart(Snapshot(snapshot.commit_log, batch), definition)


def comparable_warehouse(home: Home, snapshot: Snapshot) -> Warehouse | None:
    """Returns the local warehouse, or None if it is unused, empty or ahead of the snapshot."""
    warehouse = Warehouse(home.warehouse, snapshot.lake)
    return (
        None if home.settings.bigquery.project or not 0 < warehouse.cursor() <= snapshot.batch else warehouse
    )
