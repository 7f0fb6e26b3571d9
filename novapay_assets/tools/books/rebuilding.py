"""Makes the derived tables again from `files`, `bronze` and `batches`, through the steps of a pass."""

import logging
import uuid

from deltalake.exceptions import DeltaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.delivery.warehouse import Warehouse
from novapay_assets.errors import NovapayError, UsageError
from novapay_assets.lake import durability, tables
from novapay_assets.lake.batches import LAKE_STEPS, Journal
from novapay_assets.lake.overlay import Overlay
from novapay_assets.lake.storage import OWN
from novapay_assets.lake.store import GENERATION, Lake, create_table
from novapay_assets.lake.tables.schema import Table
from novapay_assets.settings import Home
from novapay_assets.steps import bronze, chain, publication, reconciliation
from novapay_assets.steps.known import Known

_SOURCES = (tables.FILES, tables.BRONZE, tables.BATCHES)
DERIVED = [table for table in tables.TABLES if table not in (*_SOURCES, tables.COMMITS)]
# What a table that is damaged past reading raises.
UNREADABLE = (NovapayError, DeltaError, PySparkException, OSError)
_SCRATCH = f"{OWN}/rebuild"

log = logging.getLogger(__name__)


def derive(home: Home, scratch: Overlay, upto: int) -> Journal:
    """Fills a scratch lake that has DERIVED and `commits` of its own."""
    with scratch.base.naming_damage(_SOURCES):
        return _derive(home, scratch, upto)


def _derive(home: Home, scratch: Overlay, upto: int) -> Journal:
    journal = Journal(scratch)
    journal.commit(bronze.NAME, upto)
    faults = reconciliation.Faults()
    faults.add(reconciliation.file_faults(Known(journal, upto)))
    if faults.count:
        raise NovapayError(
            f"bronze no longer has what files says was read: {'; '.join(faults.examples)}. "
            "All else is made from bronze, so nothing was changed. Restore it from a backup, or to its last "
            "sound Delta version."
        )
    for step in chain.advance(home, journal, set(LAKE_STEPS) - {bronze.NAME}):
        log.info("%s is made again, up to batch %d", step, upto)
    return journal


def _create_unless_readable(lake: Lake, table: Table) -> None:
    try:
        lake.delta(table)
    except NovapayError:
        lake.recreate(table)


def _last_batch(lake: Lake) -> int:
    """Bronze's cursor. Where `commits` has lost it, each batch is stamped with its start."""
    # One that is only unreadable is left for a backup to replace: its stamps cannot be made again.
    if is_new := not any(lake.folder.list(tables.COMMITS.name)):
        create_table(lake.location(tables.COMMITS), tables.COMMITS)
    was_lost = is_new or durability.ends_early(lake.folder, tables.COMMITS.name)
    if was_lost:
        durability.sync(lake.folder, [tables.COMMITS.name], anew=True)
    cursor = Journal(lake).cursor(bronze.NAME)
    later = lake.arrow(tables.BATCHES, ["batch", "started_at"], [("batch", ">", cursor)]).to_pylist()
    # A single one may be a batch that was never finished.
    if was_lost or len(later) > 1:
        lake.add_commits(
            [
                {"step": step, "batch": row["batch"], "finished_at": row["started_at"]}
                for row in later
                for step in LAKE_STEPS
            ],
        )
    return Journal(lake).cursor(bronze.NAME)


def _with_old_stamps(lake: Lake, scores: DataFrame) -> DataFrame:
    try:
        stamps = (
            lake.read(tables.RISK_SCORES).groupBy("batch").agg(F.min("scored_at").alias("first_scored_at"))
        )
        old = lake.frame(stamps.toArrow())
    except UNREADABLE:
        return scores
    return scores.join(old, "batch", "left").withColumn(
        "scored_at", F.coalesce("first_scored_at", "scored_at")
    )


def rebuild(home: Home) -> int:
    """Replaces the derived tables, and gives the batch that they reach.

    All is made in scratch space first, and each table is then replaced in one Delta commit. A sound table is
    replaced by its equal, so a kill at any point leaves the lake no worse than it was.
    """
    lake = Lake.of(home) if home.settings.engine == "spark" else Lake.for_reading(home)
    if not lake.exists:
        raise UsageError(f"There is no lake at {lake.url} to rebuild.")
    with lake.writing():
        upto = _last_batch(lake)
        lake.folder.remove(_SCRATCH)
        try:
            scratch = Overlay(lake, f"{lake.url}/{_SCRATCH}", home.settings, [*DERIVED, tables.COMMITS])
            derive(home, scratch, upto)
            with lake.folder.lock(f"{OWN}/publisher.lock"):
                for table in DERIVED:
                    _create_unless_readable(lake, table)
                    rows = scratch.read(table)
                    lake.replace(table, _with_old_stamps(lake, rows) if table is tables.RISK_SCORES else rows)
                durability.sync(lake.folder, (table.name for table in DERIVED), anew=True)
                lake.folder.write(GENERATION, uuid.uuid4().hex.encode())
        finally:
            lake.folder.remove(_SCRATCH)
        journal = Journal(lake)
        # Only batches that a step had not reached get a stamp, so --as-of TIME gives what it gave.
        for step in LAKE_STEPS:
            journal.commit(step, upto)
        reconciliation.audit(journal)
    if not home.settings.bigquery.project:
        publication.publish(lake, Warehouse(home.warehouse, lake))
    return upto
