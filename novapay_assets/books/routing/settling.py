"""A sale that a provider booked before `settles` was set leaves its sales, once its shop has it too."""

from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.routing import shared_sales
from novapay_assets.books.routing.state import RoutingState
from novapay_assets.lake.engine.frames import null, union
from novapay_assets.lake.schema import POSITIONS_PER_BATCH, TEXT
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import of_batches
from novapay_assets.lake.tables import BATCHES
from novapay_assets.settings import Settings


def _last_unlinked(past: Snapshot, providers: list[str]) -> int:
    """The last batch in which one of these can have booked sales of its own, or 0 if there is none."""
    batches = past.lake.arrow(BATCHES, ["settings", "batch"], of_batches(0, past.batch))
    lasts = batches.group_by("settings").aggregate([("batch", "max")]).to_pylist()
    return max(
        (
            row["batch_max"]
            for row in lasts
            for feed in set(providers) - set(Settings.from_stored(row["settings"]).shops)
            if past.first_batch_of(feed) <= row["batch_max"]
        ),
        default=0,
    )


def count_once(state: RoutingState) -> None:
    shops, past = state.batch.config.shops, state.past
    providers = [feed for feed in shops if feed in past.feeds] if shops else []
    if not (providers and (last := _last_unlinked(past, providers))):
        return
    # A restatement books a sale again in a later batch, so these go by their records' positions.
    by_providers = state.silver.where(F.col("position") < (last + 1) * POSITIONS_PER_BATCH)
    by_shops = state.silver if shops != past.shops else union(state.entries)
    twice = state.compute_once(shared_sales.counted_twice(by_providers, by_shops, shops))
    if not twice.isEmpty():
        corrections = state.compute_once(entries.as_settlements(entries.standing(state.entries_of(twice))))
        state.reverse(twice.withColumn("cause_id", null(TEXT)), "settles")
        state.entries.append(corrections)
