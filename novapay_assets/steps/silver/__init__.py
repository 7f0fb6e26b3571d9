"""Bronze to silver and quarantine. One step writes both, since each needs the other's past."""

from pyspark.sql import functions as F

from novapay_assets.lake import tables
from novapay_assets.lake.batches import Batch, Journal, Step
from novapay_assets.lake.frames import collect, meanwhile, union
from novapay_assets.lake.store import sql_list
from novapay_assets.payments import quarantine, routing
from novapay_assets.steps.known import Known
from novapay_assets.steps.silver import decisions
from novapay_assets.steps.silver.desk import Desk
from novapay_assets.steps.silver.rereading import reread_under_new_settings

# Records of these folders can move any record that is held.
_RELEASING = {"fx", "merchants", "decisions"}


def _can_release(journal: Journal, batch: Batch) -> bool:
    if _RELEASING.intersection(batch.kinds) or batch.batch == 1:
        return True
    before = journal.batch(batch.batch - 1)
    return (batch.config, batch.currencies) != (before.config, before.currencies)


def can_move_records(journal: Journal, batch: Batch) -> bool:
    return "transactions" in batch.kinds or _can_release(journal, batch)


def _route(journal: Journal, batch: Batch) -> None:
    if not can_move_records(journal, batch):
        return
    lake, known = journal.lake, Known(journal, batch.batch)
    new = routing.new_candidates(known.records("transactions"))
    held = routing.held_candidates(known.before.open_records())
    # Without other news, only a record of its own id moves one. So a long backlog slows no small file.
    held = (
        reread_under_new_settings(known, held) if _can_release(journal, batch) else routing.peers(held, new)
    )
    desk = Desk(batch, known.before, known, held)
    if "decisions" in batch.kinds:
        outcomes = decisions.carry_out(desk, known.records("decisions"), lambda: desk.finish(new))
        lake.put(tables.DECISIONS, batch.batch, outcomes)
    else:
        desk.finish(new)
    with meanwhile(lambda: lake.put(tables.SILVER, batch.batch, union(desk.entries))):
        lake.put(tables.QUARANTINE_EVENTS, batch.batch, union(desk.events))
        _store_quarantine(known)


def _store_quarantine(known: Known) -> None:
    """For outside readers. Only the records that entered along with one that moved are written again."""
    moved = known.brought(tables.QUARANTINE_EVENTS).select("entered_batch").distinct()
    if cohorts := sorted(row["entered_batch"] for row in collect(moved)):
        events = known.facts(tables.QUARANTINE_EVENTS, after=cohorts[0] - 1)
        rows = quarantine.state(events.where(F.col("entered_batch").isin(cohorts)))
        known.lake.replace(tables.QUARANTINE, rows, f"entered_batch in ({sql_list(cohorts)})")


STEP = Step("silver", ("bronze", "fx_rates", "merchants"), _route)
