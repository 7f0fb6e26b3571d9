"""Makes the derived tables again from `files`, `bronze` and `batches`, through the steps of a pass."""

import logging
from collections.abc import Collection
from itertools import pairwise

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import closed_totals, reconciliation
from novapay_assets.books.views import closes_at
from novapay_assets.errors import NovapayError, UsageError
from novapay_assets.ingestion import bronze
from novapay_assets.lake import durability
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.damage import UNREADABLE
from novapay_assets.lake.logs import SOURCES, create_table
from novapay_assets.lake.schema import Table
from novapay_assets.lake.scratch_lake import ScratchLake
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.storage import OWN
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import BATCHES, COMMITS
from novapay_assets.marts import publication
from novapay_assets.marts.warehouse import Warehouse
from novapay_assets.pipeline.steps import LAYOUT, TABLES, Plan, advance
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets.settings import Home

DERIVED = [table for table in TABLES if table.name not in SOURCES]
# What a scratch lake has of its own while the tables are made again.
REMADE = LAYOUT | {bronze.NAME: (COMMITS,)}
_SCRATCH = f"{OWN}/rebuild"

log = logging.getLogger(__name__)


def derive(home: Home, plan: Plan, scratch: ScratchLake, upto: int) -> CommitLog:
    """Fills a scratch lake that has DERIVED and `commits` of its own."""
    with scratch.base.naming_damage(SOURCES):
        return _derive(home, plan, scratch, upto)


def _derive(home: Home, plan: Plan, scratch: ScratchLake, upto: int) -> CommitLog:
    commit_log = CommitLog(scratch)
    commit_log.commit(bronze.NAME, upto)
    faults = reconciliation.Faults()
    faults.add(reconciliation.file_faults(Snapshot(commit_log, upto)))
    if faults.count:
        raise NovapayError(
            f"bronze no longer has what files says was read: {'; '.join(faults.examples)}. "
            "All else is made from bronze, so nothing was changed. Restore it from a backup, or to its last "
            "sound Delta version."
        )
    for step, needs in plan.items():
        if step != bronze.NAME:
            advance(home, commit_log, step, needs)
            log.info("%s is made again, up to batch %d", step, upto)
    commit_log.flush()
    return commit_log


def _create_unless_readable(lake: Lake, table: Table) -> None:
    try:
        lake.delta(table)
    except NovapayError:
        lake.recreate(table)


def _last_batch(lake: Lake) -> int:
    """Bronze's cursor. Where `commits` has lost it, each batch is stamped with its start."""
    # One that is only unreadable is left for a backup to replace: its stamps cannot be made again.
    if is_new := not any(lake.folder.list(COMMITS.name)):
        create_table(lake.location(COMMITS), COMMITS)
    was_lost = is_new or durability.ends_early(lake.folder, COMMITS.name)
    if was_lost:
        durability.sync(lake.folder, [COMMITS.name], anew=True)
    commit_log = CommitLog(lake)
    cursor = commit_log.cursor(bronze.NAME)
    later = lake.arrow(BATCHES, ["batch", "started_at"], [("batch", ">", cursor)]).to_pylist()
    if was_lost or bronze.has_lost_commits(commit_log):
        lake.add_commits(
            [
                {"step": step, "batch": row["batch"], "finished_at": row["started_at"]}
                for row in later
                for step in LAYOUT
            ],
        )
    return CommitLog(lake).cursor(bronze.NAME)


def _with_old_stamps(lake: Lake, scores: DataFrame) -> DataFrame:
    try:
        stamps = lake.read(RISK_SCORES).groupBy("batch").agg(F.min("scored_at").alias("first_scored_at"))
        old = lake.frame(stamps.toArrow())
    except UNREADABLE:
        return scores
    return scores.join(old, "batch", "left").withColumn(
        "scored_at", F.coalesce("first_scored_at", "scored_at")
    )


def _by_batches(lake: Lake, rows: DataFrame) -> list[DataFrame]:
    """In parts that get files of their own, so that a read of the last batches skips the rest."""
    edges = [0, *reconciliation.part_starts(lake), 2**31]
    return [rows.where(F.col("batch").between(first, end - 1)) for first, end in pairwise(edges)]


def _closed_moves(stored: Snapshot, remade: Snapshot) -> dict[str, list[str]]:
    """By closed period, what the rebuild would change in it."""
    still_closed = closes_at(remade)
    try:
        closed = closes_at(stored)
    except UNREADABLE:
        closed = still_closed
    found = {}
    for period, batch in sorted(closed.items()):
        holds = still_closed.get(period) == batch
        try:
            moves = closed_totals.moves(stored, remade, period, closed)
            # Damaged books have no total to keep. The one that was signed is then being put back.
            is_signed = holds and closed_totals.is_signed(Snapshot(remade.commit_log, batch), period)
            if moves and is_signed and reconciliation.all_faults(stored).count:
                continue
        except UNREADABLE:
            log.warning("The stored books cannot be read, so the total of %s is not held to theirs.", period)
            moves = []
        if moves := moves + ([] if holds else ["its close no longer applies"]):
            found[period] = moves
    return found


def _guard_closes(lake: Lake, made: CommitLog, may_change: Collection[str]) -> None:
    commit_log = CommitLog(lake)
    batch = commit_log.cursor("silver")
    moved = _closed_moves(Snapshot(commit_log, batch), Snapshot(made, batch))
    told = [f"{period} is closed, and in a rebuild {'; '.join(moves)}." for period, moves in moved.items()]
    if not moved.keys() <= set(may_change):
        options = " ".join(f"--change-closed {period}" for period in moved)
        raise NovapayError(
            f"{' '.join(told)} Nothing was changed. `novapay verify` shows the rows that differ. "
            f"To go ahead, run `novapay rebuild {options}`."
        )
    for line in told:
        log.warning(line)


def rebuild(home: Home, plan: Plan, change_closed: Collection[str] = ()) -> int:
    """Replaces the derived tables, and gives the batch that they reach.

    It refuses to move the total of a closed period that `change_closed` does not name.

    All is made in scratch space first, and each table is then replaced in one Delta commit. A sound table is
    replaced by its equal, so a kill at any point leaves the lake no worse than it was.
    """
    lake = Lake.of(home) if home.settings.engine == "spark" else Lake.for_reading(home)
    if not lake.exists:
        raise UsageError(f"There is no lake at {lake.url} to rebuild.")
    with lake.locked():
        upto = _last_batch(lake)
        lake.folder.remove(_SCRATCH)
        try:
            scratch = ScratchLake(lake, f"{lake.url}/{_SCRATCH}", home.settings, REMADE)
            _guard_closes(lake, derive(home, plan, scratch, upto), change_closed)
            with lake.lock("publisher"):
                for table in DERIVED:
                    if table.name in lake.tables:
                        _create_unless_readable(lake, table)
                lake.migrate(LAYOUT)
                for table in DERIVED:
                    rows = scratch.read(table)
                    rows = _with_old_stamps(lake, rows) if table is RISK_SCORES else rows
                    lake.replace(table, *_by_batches(lake, rows) if "batch" in table.names else [rows])
                durability.sync(lake.folder, (table.name for table in DERIVED), anew=True)
                lake.start_generation()
        finally:
            lake.folder.remove(_SCRATCH)
        commit_log = CommitLog(lake)
        # Only batches that a step had not reached get a stamp, so --as-of TIME gives what it gave.
        for step in LAYOUT:
            commit_log.commit(step, upto)
        reconciliation.audit(commit_log)
    if not home.settings.bigquery.project:
        publication.publish(lake, Warehouse(home.warehouse, lake))
    return upto
