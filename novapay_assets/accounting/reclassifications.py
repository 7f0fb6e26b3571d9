"""A feed's entries from the times when it was no shop.

They were posted as owed by that feed. While `settles` makes it a shop, its provider's reports settle them. So
they move to `unsettled` when the setting is made, and back if it is taken away.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.accounting import postings
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import of_batches
from novapay_assets.lake.tables import BATCHES
from novapay_assets.settings import Settings


class _Span(NamedTuple):
    """Batches in which a feed is a shop."""

    feed: str
    first: int
    last: int


def _spans(snapshot: Snapshot) -> list[_Span]:
    """Those from the lake's first batch are left out, since nothing was booked before them."""
    batches = snapshot.lake.arrow(BATCHES, ["batch", "settings"], of_batches(0, snapshot.batch))
    runs = pc.run_end_encode(batches.sort_by("batch")["settings"].combine_chunks())
    lasts: dict[tuple[str, int], int] = {}
    since: dict[str, int] = {}
    first = 1
    for settings, last in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
        since = {shop: since.get(shop, first) for shop in Settings.from_stored(settings).shops.values()}
        lasts |= dict.fromkeys(since.items(), last)
        first = last + 1
    return [_Span(feed, first, last) for (feed, first), last in lasts.items() if first > 1]


def _moves(span: _Span) -> Iterator[Column]:
    """An entry's way there and back. Each has no batch if the span does not concern the entry."""
    is_its = (F.col("feed") == span.feed) & (F.col("batch") <= span.last)
    for sign, batch in ((1, F.greatest("batch", F.lit(span.first))), (-1, F.lit(span.last + 1))):
        yield F.struct(F.when(is_its, batch).cast("long").alias("batch"), F.lit(sign).alias("sign"))


def handed_over(snapshot: Snapshot, after: int) -> DataFrame | None:
    """An entry for each move after a batch, with that move's `batch`. On the way back it is negated."""
    if not (spans := [span for span in _spans(snapshot) if span.last >= after]):
        return None
    moves_the_past = any(span.first > after or span.last < snapshot.batch for span in spans)
    entries = snapshot.upto(SILVER, 0 if moves_the_past else after).where(F.col("counts_in") == "both")
    moves = F.explode(F.array(*(move for span in spans for move in _moves(span))))
    moved = postings.measured(entries).withColumn("move", moves)
    signed = {
        name: F.when(F.col("move.sign") > 0, F.col(name)).otherwise(-F.col(name))
        for name in postings.MEASURES
    }
    return moved.withColumns(signed | {"batch": F.col("move.batch")}).where(
        F.col("batch").between(after + 1, snapshot.batch)
    )
