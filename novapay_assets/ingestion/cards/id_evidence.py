"""Looks in a feed's or folder's other files for the evidence on card-like ids that one file lacks."""

from collections import Counter
from collections.abc import Collection, Iterable

from pyspark.sql import functions as F

from novapay_assets.ingestion.cards import card_like_ids
from novapay_assets.ingestion.cards.card_like_ids import Shape, Tally
from novapay_assets.ingestion.landing.paths import Place
from novapay_assets.ingestion.tables import BRONZE, PARSED
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.snapshot import Snapshot

_SAMPLE_SIZE = 1000


def proven_shapes(
    commit_log: CommitLog, place: Place, shapes: Collection[Shape], tallies: Iterable[Tally]
) -> frozenset[Shape]:
    """Returns those of the shapes that are shown to be ids by the pending files' `tallies` and by bronze."""
    assert place.kind
    tally: Tally = sum(tallies, Counter())
    records = Snapshot(commit_log, commit_log.cursor("bronze")).upto(BRONZE)
    records = records.where((F.col("kind") == place.kind) & F.col("feed").eqNullSafe(F.lit(place.feed)))
    for shape in set(shapes) - card_like_ids.proven(tally, shapes):
        column, _, pattern = shape.partition(":")
        value = F.col(f"{PARSED[place.kind].name}.{column}")
        has_shape = F.regexp_replace(F.regexp_replace(value, r"\p{L}|_", "a"), "[0-9]", "9") == pattern
        values = records.where(has_shape).select(value.alias("id"))
        # Ordering by a hash gives the same sample on any engine, however the table's files have been merged.
        sample = values.distinct().orderBy(F.xxhash64("id")).limit(_SAMPLE_SIZE).toArrow()["id"]
        card_like_ids.count(tally, column, sample.combine_chunks())
    return card_like_ids.proven(tally, shapes)
