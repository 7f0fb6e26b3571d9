"""The evidence on card-like ids that a file lacks, sought among all that its feed or folder has brought."""

from collections import Counter
from collections.abc import Collection, Iterable

from pyspark.sql import functions as F

from novapay_assets.ingestion.cards import card_like_ids
from novapay_assets.ingestion.cards.card_like_ids import Shape, Tally
from novapay_assets.ingestion.landing.paths import Place
from novapay_assets.ingestion.tables import BRONZE, PARSED
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.snapshot import Snapshot

_SAMPLED = 1000


def proven_shapes(
    commit_log: CommitLog, place: Place, shapes: Collection[Shape], tallies: Iterable[Tally]
) -> frozenset[Shape]:
    """Those that are shown to be of ids, by these tallies of waiting files together with bronze."""
    assert place.kind
    tally: Tally = sum(tallies, Counter())
    records = Snapshot(commit_log, commit_log.cursor("bronze")).upto(BRONZE)
    records = records.where((F.col("kind") == place.kind) & F.col("feed").eqNullSafe(F.lit(place.feed)))
    for shape in set(shapes) - card_like_ids.proven(tally, shapes):
        column, _, pattern = shape.partition(":")
        value = F.col(f"{PARSED[place.kind].name}.{column}")
        is_alike = F.regexp_replace(F.regexp_replace(value, r"\p{L}|_", "a"), "[0-9]", "9") == pattern
        alike = records.where(is_alike).select(value.alias("id"))
        # The same ones, on any engine and however the table's files were merged.
        sample = alike.distinct().orderBy(F.xxhash64("id")).limit(_SAMPLED).toArrow()["id"]
        card_like_ids.count(tally, column, sample.combine_chunks())
    return card_like_ids.proven(tally, shapes)
