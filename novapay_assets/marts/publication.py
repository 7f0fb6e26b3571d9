"""Lake to marts. It has its own cursor and lock, so that a slow target delays no booking."""

from novapay_assets.books.audit import reconciliation
from novapay_assets.errors import NovapayError
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.engine.frames import conform, in_parallel
from novapay_assets.lake.failures import failing_softly
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Lake
from novapay_assets.marts import origin
from novapay_assets.marts.definitions import MARTS
from novapay_assets.marts.target import Staged, Target
from novapay_assets.marts.warehouse import Warehouse
from novapay_assets.settings import Home

NAME = "bigquery_marts"
_SENT = "publishing"
# A backlog goes out in publications of about this many records.
_MAX_RECORDS = 1_000_000


def _reach(commit_log: CommitLog, after: int) -> int:
    records = 0
    for number in range(after + 1, commit_log.head):
        records += commit_log.batch(number).records
        if records >= _MAX_RECORDS:
            return number
    return commit_log.head


def _is_dated_anew(commit_log: CommitLog, after: int, upto: int) -> bool:
    """Whether the new batches show that published ones ran on a wrong clock. Their days then move."""
    return not commit_log.start_times(upto).items() >= commit_log.start_times(after).items()


def resume_after(commit_log: CommitLog, target: Target) -> int:
    """The last batch that the target holds of this lake; 0 if all its marts must be filled again."""
    after = target.cursor()
    # A new mart, or a new column of one, is filled from the start, and the marts move together.
    if after and isinstance(target, Warehouse) and not target.has([each.mart for each in MARTS]):
        return 0
    # Marts ahead of what this lake knows it sent have batches from before it was restored from a
    # backup. Its own batches of those numbers may differ.
    if after > commit_log.head or (
        after > commit_log.cursor(NAME) and after != commit_log.lake.cached_state(_SENT).get("upto")
    ):
        return 0
    return after


def require_own_lake(home: Home, lake: Lake) -> None:
    """Raises if the home's marts were published from another lake. It does not call BigQuery."""
    if home.settings.bigquery.project:
        origin.require_dataset_origin(origin.last_sent_to_bigquery(home), lake, home.settings.bigquery)
    else:
        Warehouse(home.warehouse, lake).require_own()


def publish(lake: Lake, target: Target) -> int:
    """Takes the marts to the last whole batch, so never past the last reconciled one. Gives their cursor."""
    if not lake.exists:
        return 0
    with lake.lock("publisher") as assert_held, lake.naming_damage():
        commit_log = CommitLog(lake)
        warehouse = target if isinstance(target, Warehouse) else None
        if warehouse:
            warehouse.refresh()
        after = resume_after(commit_log, target)
        if after < commit_log.head and not reconciliation.is_trusted(lake):
            raise NovapayError(
                f"The marts stay at batch {after}: the lake failed reconciliation, or something else has "
                "written to it since. `novapay run` reconciles it again."
            )
        while after < commit_log.head:
            snapshot = Snapshot(commit_log, _reach(commit_log, after))
            if _is_dated_anew(commit_log, after, snapshot.batch):
                after = 0
            with lake.scratch("publisher"):
                rows = (conform(each.rows(snapshot, after), each.mart) for each in MARTS)
                staged = [
                    Staged(each.mart, place.folder, place.key)
                    for each, place in zip(MARTS, in_parallel(lake.space.export, *rows), strict=True)
                ]
                assert_held()
                lake.keep_state(_SENT, {"upto": snapshot.batch})
                target.publish(after, snapshot.batch, staged)
            assert_held()
            commit_log.record(NAME, after := snapshot.batch)
            if warehouse:
                with failing_softly():
                    warehouse.maintain([each.mart for each in MARTS])
        # The last publication may have died between the target's commit and ours.
        commit_log.record(NAME, after)
        return after
