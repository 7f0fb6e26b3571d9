"""Reads the stored tables back, and commits a batch only if every record is accounted for."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.audit import unaccounted
from novapay_assets.books.silver import can_move_records
from novapay_assets.books.tables import QUARANTINE, QUARANTINE_EVENTS, SILVER
from novapay_assets.books.views import quarantine_at
from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.batches import Batch, CommitLog, Step
from novapay_assets.lake.clock import is_due, now
from novapay_assets.lake.engine.frames import in_background, one
from novapay_assets.lake.findings import NAMED, first_and_count
from novapay_assets.lake.schema import POSITIONS_PER_BATCH
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import BATCHES, FILES

AUDIT_EVERY = timedelta(days=1)
# The whole lake is read in parts of about this many records, so that memory does not grow with its age.
_PART_RECORDS = 1_000_000
_WATCHED = (FILES, BRONZE, SILVER, QUARANTINE_EVENTS, QUARANTINE)


@dataclass
class Faults:
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, faults: DataFrame) -> None:
        """`faults` has two columns: what is at fault, and how."""
        first, count = first_and_count(faults, faults.columns[0])
        self.count += count
        self.examples = [*self.examples, *("{}: {}".format(*row.values()) for row in first)][:NAMED]


class Unreconciled(NovapayError):
    def __init__(self, faults: Faults) -> None:
        self.faults = faults
        super().__init__(
            f"{faults.count:,} records or files are not accounted for. Scores and marts stay where they are."
        )


def _record_faults(snapshot: Snapshot, scope: Column, among: DataFrame | None = None) -> DataFrame:
    def covered(rows: DataFrame) -> DataFrame:
        return rows.where(scope).join(among, "record_id", "left_semi") if among else rows.where(scope)

    events = covered(snapshot.upto(QUARANTINE_EVENTS))
    return unaccounted.faults(
        covered(snapshot.upto(BRONZE).where(F.col("kind") == "transactions")),
        covered(snapshot.upto(SILVER)),
        events,
    )


def _reconcile(commit_log: CommitLog, batch: Batch) -> None:
    if not can_move_records(commit_log, batch):
        return
    snapshot, position = Snapshot(commit_log, batch.batch), F.col("position")
    entries, events = (
        snapshot.in_batch(table).select("record_id", "position") for table in (SILVER, QUARANTINE_EVENTS)
    )
    moved = entries.unionByName(events).where(position < batch.first_position)
    faults = Faults()
    reach = moved.agg(F.min(position).alias("first"), F.max(position).alias("last"))
    with in_background(lambda: one(reach)) as span:
        faults.add(_record_faults(snapshot, position >= batch.first_position))
    older = span.result()
    if older["first"] is not None:
        faults.add(
            _record_faults(
                snapshot, position.between(older["first"], older["last"]), moved.select("record_id")
            )
        )
    if faults.count:
        raise Unreconciled(faults)


STEP = Step("reconciliation", (), _reconcile)


def part_starts(lake: Lake) -> list[int]:
    """Cuts the lake into parts of about equal size, and gives the first batch of each but the first."""
    starts, records = [], 0
    for batch in lake.arrow(BATCHES, ["batch", "records"]).sort_by("batch").to_pylist():
        if records and records + batch["records"] > _PART_RECORDS:
            starts.append(batch["batch"])
            records = 0
        records += batch["records"]
    return starts


def in_parts(lake: Lake, rows: DataFrame) -> list[DataFrame]:
    """For `Lake.replace`. Each part gets files of its own, so a read of the last batches skips the rest."""
    edges = [0, *part_starts(lake), 2**31]
    return [rows.where(F.col("batch").between(first, end - 1)) for first, end in pairwise(edges)]


def _parts(snapshot: Snapshot) -> list[Column]:
    """Ranges of position that leave no row out, not even one whose position is damaged."""
    cuts, position = [batch * POSITIONS_PER_BATCH for batch in part_starts(snapshot.lake)], F.col("position")
    if not cuts:
        return [F.lit(True)]
    middle = (position.between(first, end - 1) for first, end in pairwise(cuts))
    return [F.coalesce(position, F.lit(0)) < cuts[0], *middle, position >= cuts[-1]]


def file_faults(snapshot: Snapshot) -> DataFrame:
    promised = snapshot.upto(FILES).select(F.col("path").alias("_file"), "batch", "records")
    stored = snapshot.upto(BRONZE).groupBy("_file", "batch").count()
    both = promised.join(stored, ["_file", "batch"], "full").fillna(0, ["records", "count"])
    fault = F.concat_ws(" ", F.col("records"), F.lit("records were read, and bronze has"), F.col("count"))
    return both.where(F.col("records") != F.col("count")).select("_file", fault.alias("fault"))


def _stored_quarantine_faults(snapshot: Snapshot) -> DataFrame:
    state = ("record_id", "status", "currency", "amount")
    due = quarantine_at(snapshot).select(*state, F.lit(1).alias("side"))
    stored = snapshot.lake.read(QUARANTINE).select(*state, F.lit(-1).alias("side"))
    unmatched = (
        due.unionByName(stored).groupBy(*state).agg(F.sum("side").alias("side")).where(F.col("side") != 0)
    )
    return unmatched.select(
        "record_id", F.lit("the stored quarantine differs from its events").alias("fault")
    ).distinct()


def _versions(lake: Lake) -> dict[str, int]:
    return {table.name: lake.delta(table).version() for table in _WATCHED}


def is_trusted(lake: Lake) -> bool:
    """Whether the lake passed its last audit, and only NOVAPAY has written to it since."""
    # Without a note, every version is looked at: a new lake has only ours.
    audit = lake.cached_state("audit")
    since = audit.get("versions", {})
    return audit.get("passed", True) and not any(
        lake.written_by_others(table, since.get(table.name, 0)) for table in _WATCHED
    )


def all_faults(snapshot: Snapshot) -> Faults:
    """Every record and file that is not accounted for. This writes nothing."""
    faults = Faults()
    for part in _parts(snapshot):
        faults.add(_record_faults(snapshot, part))
    faults.add(file_faults(snapshot))
    return faults


def audit(commit_log: CommitLog, gives_way: Callable[[], bool] | None = None) -> None:
    """Reconciles the whole lake.

    With `gives_way`, it stops between two parts once that is true, and the next such call goes on from there.
    """
    lake, snapshot = commit_log.lake, Snapshot(commit_log, commit_log.cursor("silver"))
    versions, faults, parts = _versions(lake), Faults(), _parts(snapshot)
    begun = lake.cached_state("audit")
    # As the lake grows, only its last part changes. So that one is never noted as done.
    start = min(begun.get("parts_done", 0), len(parts) - 1) if gives_way else 0
    for done, part in enumerate(parts[start:], start + 1):
        faults.add(_record_faults(snapshot, part))
        if gives_way and done < len(parts) and not faults.count and gives_way():
            lake.keep_state("audit", begun | {"parts_done": done})
            return
    faults.add(file_faults(snapshot))
    # While silver has a batch to finish, the stored view may be ahead of its commit.
    if snapshot.batch == commit_log.cursor("bronze"):
        faults.add(_stored_quarantine_faults(snapshot))
    lake.keep_state("audit", {"at": now().isoformat(), "passed": not faults.count, "versions": versions})
    if faults.count:
        raise Unreconciled(faults)


def advance(commit_log: CommitLog, needs: Collection[str]) -> None:
    """Reconciles what the pending batches brought or moved; first the whole lake, if it is in doubt."""
    lake = commit_log.lake
    versions, is_new = _versions(lake), not commit_log.cursor(STEP.name)
    if not is_trusted(lake):
        audit(commit_log)
    commit_log.advance(STEP, needs)
    # A lake's first batches, each reconciled, are the whole of it.
    note = ({"at": now().isoformat()} if is_new else {}) | lake.cached_state("audit")
    if note.get("versions") != versions:
        lake.keep_state("audit", note | {"passed": True, "versions": versions})


def audit_is_due(lake: Lake) -> bool:
    at = lake.cached_state("audit").get("at")
    return not at or is_due(datetime.fromisoformat(at), AUDIT_EVERY)
