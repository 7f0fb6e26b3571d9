"""Bronze to silver and quarantine. One step writes both, since each needs the other's past."""

from pyspark.sql import functions as F

from novapay_assets.books.decisions import applying
from novapay_assets.books.quarantine import events as quarantine
from novapay_assets.books.routing import router, settling, truncated_lines
from novapay_assets.books.routing.rereading import reread_under_new_settings
from novapay_assets.books.routing.state import RoutingState
from novapay_assets.books.tables import DECISIONS, QUARANTINE, QUARANTINE_EVENTS, SILVER
from novapay_assets.books.views import open_records_at
from novapay_assets.ingestion.stored import records_of
from novapay_assets.lake.batches import Batch, CommitLog, Step
from novapay_assets.lake.delta.replacing import Among
from novapay_assets.lake.engine.frames import collect, in_background, union
from novapay_assets.lake.snapshot import Snapshot

# Records of these folders can move any record that is held.
_RELEASING = {"fx", "merchants", "decisions"}


def _can_release(commit_log: CommitLog, batch: Batch) -> bool:
    if _RELEASING.intersection(batch.kinds) or batch.batch == 1:
        return True
    # A record that is taken back frees its id.
    if any(each.batch == batch.batch for each in commit_log.retracted):
        return True
    before = commit_log.batch(batch.batch - 1)
    return (batch.rules, batch.currencies) != (before.rules, before.currencies) or not batch.reads_like(
        before
    )


def can_move_records(commit_log: CommitLog, batch: Batch) -> bool:
    return "transactions" in batch.kinds or _can_release(commit_log, batch)


def _route(commit_log: CommitLog, batch: Batch) -> None:
    if not can_move_records(commit_log, batch):
        return
    lake, snapshot = commit_log.lake, Snapshot(commit_log, batch.batch)
    new = router.new_candidates(records_of(snapshot, "transactions"))
    held = router.held_candidates(open_records_at(snapshot.before))
    # Without other news, only a record of its own id moves one. So a long backlog slows no small file.
    held = (
        reread_under_new_settings(snapshot, held)
        if _can_release(commit_log, batch)
        else router.peers(held, new)
    )
    state = RoutingState(batch, snapshot.before, snapshot, held)

    def rest_of_batch() -> None:
        truncated_lines.take_back(state)
        state.finish(new)
        settling.count_once(state)

    if "decisions" in batch.kinds:
        outcomes = applying.carry_out(state, records_of(snapshot, "decisions"), rest_of_batch)
        lake.put(DECISIONS, batch.batch, outcomes)
    else:
        rest_of_batch()
    with in_background(lambda: lake.put(SILVER, batch.batch, union(state.entries))):
        lake.put(QUARANTINE_EVENTS, batch.batch, union(state.events))
        _store_quarantine(snapshot)


def _store_quarantine(snapshot: Snapshot) -> None:
    """For outside readers. Only the records that entered along with one that moved are written again."""
    moved = snapshot.in_batch(QUARANTINE_EVENTS).select("entered_batch").distinct()
    if cohorts := sorted(row["entered_batch"] for row in collect(moved)):
        events = snapshot.upto(QUARANTINE_EVENTS, after=cohorts[0] - 1)
        rows = quarantine.state(events.where(F.col("entered_batch").isin(cohorts)))
        snapshot.lake.replace(QUARANTINE, rows, replaced=Among("entered_batch", cohorts))


STEP = Step("silver", (SILVER, QUARANTINE_EVENTS, QUARANTINE, DECISIONS), _route)
