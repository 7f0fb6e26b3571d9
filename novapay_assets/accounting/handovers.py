"""A feed's entries from before `settles` made it a shop.

They were posted as owed by that feed. Its provider's reports now settle them, so they move to `unsettled`.
"""

from typing import NamedTuple

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import SILVER
from novapay_assets.lake import released
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import of_batches
from novapay_assets.lake.tables import BATCHES


class _Span(NamedTuple):
    """Batches in which a feed is a shop."""

    feed: str
    first: int
    last: int


def _spans(snapshot: Snapshot) -> list[_Span]:
    """In order. Those from the lake's first batch are left out, since nothing was booked before them."""
    batches = snapshot.lake.arrow(BATCHES, ["batch", "settings"], of_batches(0, snapshot.batch))
    runs = pc.run_end_encode(batches.sort_by("batch")["settings"].combine_chunks())
    lasts: dict[tuple[str, int], int] = {}
    since: dict[str, int] = {}
    first = 1
    for settings, last in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
        since = {shop: since.get(shop, first) for shop in released.settings_from(settings).shops.values()}
        lasts |= dict.fromkeys(since.items(), last)
        first = last + 1
    return [_Span(feed, first, last) for (feed, first), last in lasts.items() if first > 1]


def handed_over(snapshot: Snapshot, after: int) -> DataFrame | None:
    """The entries that move after a batch, each with the `batch` in which it does."""
    spans = _spans(snapshot)
    if not any(span.last > after for span in spans):
        return None
    has_begun = any(span.first > after for span in spans)
    entries = snapshot.upto(SILVER, 0 if has_begun else after).where(F.col("counts_in") == "both")
    feed, batch = F.col("feed"), F.col("batch")
    moves_in = F.coalesce(
        *(
            F.when((feed == span.feed) & (batch <= span.last), F.greatest(batch, F.lit(span.first)))
            for span in spans
        )
    )
    return entries.withColumn("batch", moves_in).where(batch > after)
