"""Lake to marts. It has its own cursor and lock, so that a slow target delays no booking."""

from novapay_assets.delivery.target import Staged, Target
from novapay_assets.delivery.warehouse import Warehouse
from novapay_assets.errors import NovapayError
from novapay_assets.lake.batches import Journal
from novapay_assets.lake.frames import conform, together
from novapay_assets.lake.storage import OWN
from novapay_assets.lake.store import Lake
from novapay_assets.steps import reconciliation
from novapay_assets.steps.known import Known
from novapay_assets.steps.marts import MARTS
from novapay_assets.steps.upkeep import failing_softly

NAME = "bigquery_marts"
_SENT = "publishing"
# A backlog goes out in publications of about this many records.
_MAX_RECORDS = 1_000_000


def _reach(journal: Journal, after: int) -> int:
    records = 0
    for number in range(after + 1, journal.head):
        records += journal.batch(number).records
        if records >= _MAX_RECORDS:
            return number
    return journal.head


def _is_dated_anew(journal: Journal, after: int, upto: int) -> bool:
    """Whether the new batches show that published ones ran on a wrong clock. Their days then move."""
    return not journal.start_times(after).items() <= journal.start_times(upto).items()


def publish(lake: Lake, target: Target) -> int:
    """Takes the marts to the last whole batch, so never past the last reconciled one. Gives their cursor."""
    if not lake.exists:
        return 0
    with lake.folder.lock(f"{OWN}/publisher.lock") as assert_held, lake.naming_damage():
        journal = Journal(lake)
        warehouse = target if isinstance(target, Warehouse) else None
        if warehouse:
            warehouse.refresh()
        after = target.cursor()
        # Marts ahead of what this lake knows it sent have batches from before it was restored from a
        # backup. Its own batches of those numbers may differ.
        if after > journal.head or (after > journal.cursor(NAME) and after != lake.note(_SENT).get("upto")):
            after = 0
        if after < journal.head and not reconciliation.is_trusted(lake):
            raise NovapayError(
                f"The marts stay at batch {after}: the lake failed reconciliation, or something else has "
                "written to it since. `novapay run` reconciles it again."
            )
        while after < journal.head:
            known = Known(journal, _reach(journal, after))
            if _is_dated_anew(journal, after, known.batch):
                after = 0
            with lake.scratch("publisher"):
                keys = together(lake.export, *(conform(each.rows(known, after), each.mart) for each in MARTS))
                staged = [Staged(each.mart, lake.folder, key) for each, key in zip(MARTS, keys, strict=True)]
                assert_held()
                lake.keep_note(_SENT, {"upto": known.batch})
                target.publish(after, known.batch, staged)
            assert_held()
            journal.record(NAME, after := known.batch)
            if warehouse:
                with failing_softly():
                    warehouse.tend([each.mart for each in MARTS])
        # The last publication may have died between the target's commit and ours.
        journal.record(NAME, after)
        return after
