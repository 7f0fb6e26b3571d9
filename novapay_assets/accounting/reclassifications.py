"""Finds the entries to reclassify when the `settles` setting makes a feed a shop, or stops doing so.

Entries booked while a feed was not a shop were posted as owed by that feed. Once it is a shop, its provider's
reports settle them. So they move to `unsettled` when the setting is added, and back if it is removed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.accounting import postings
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.reading import of_batches
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import BATCHES
from novapay_assets.settings import Settings


class _ShopSpan(NamedTuple):
    """A run of consecutive batches in which a feed is a shop."""

    feed: str
    first: int
    last: int


def _shop_spans(snapshot: Snapshot) -> list[_ShopSpan]:
    """Returns the shop spans, except those that start at batch 1, before which nothing was booked."""
    batches = snapshot.lake.arrow(BATCHES, ["batch", "settings"], of_batches(0, snapshot.batch))
    runs = pc.run_end_encode(batches.sort_by("batch")["settings"].combine_chunks())
    last_batches: dict[tuple[str, int], int] = {}
    shop_since: dict[str, int] = {}
    first = 1
    for settings, last in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
        shop_since = {
            shop: shop_since.get(shop, first) for shop in Settings.from_stored(settings).shops.values()
        }
        last_batches |= dict.fromkeys(shop_since.items(), last)
        first = last + 1
    return [_ShopSpan(feed, first, last) for (feed, first), last in last_batches.items() if first > 1]


def _reclassifications(span: _ShopSpan) -> Iterator[Column]:
    """Yields an entry's move to `unsettled` and its move back, each as a `batch` and a `sign`.

    `batch` is null if the span does not affect the entry.
    """
    is_affected = (F.col("feed") == span.feed) & (F.col("batch") <= span.last)
    for sign, batch in ((1, F.greatest("batch", F.lit(span.first))), (-1, F.lit(span.last + 1))):
        yield F.struct(F.when(is_affected, batch).cast("long").alias("batch"), F.lit(sign).alias("sign"))


def reclassified_entries(snapshot: Snapshot, after: int) -> DataFrame | None:
    """Returns a copy of an entry for each time it is reclassified after batch `after`.

    The copy's `batch` is that of the reclassification, and its amounts are negated for a move back. The
    result is None if no entry can have been reclassified.
    """
    if not (spans := [span for span in _shop_spans(snapshot) if span.last >= after]):
        return None
    affects_earlier_batches = any(span.first > after or span.last < snapshot.batch for span in spans)
    entries = snapshot.upto(SILVER, 0 if affects_earlier_batches else after).where(
        F.col("counts_in") == "both"
    )
    moves = F.explode(F.array(*(move for span in spans for move in _reclassifications(span))))
    moved = postings.with_signed_amounts(entries).withColumn("move", moves)
    signed = {
        name: F.when(F.col("move.sign") > 0, F.col(name)).otherwise(-F.col(name))
        for name in postings.MEASURES
    }
    return moved.withColumns(signed | {"batch": F.col("move.batch")}).where(
        F.col("batch").between(after + 1, snapshot.batch)
    )
