"""From an id that a person gives to its stored scores."""

from pyspark.sql import functions as F

from novapay_assets.errors import UsageError
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk.tables import RISK_SCORES

_MAX_SCORES_PER_ID = 1000


class UnknownId(UsageError):
    """No score has the id that the user gave."""

    pass


def scores_of(snapshot: Snapshot, id: str, feed: str | None) -> list[Row]:
    """Returns the scores with this transaction_id, or else with this record_id, oldest first."""
    scores = snapshot.upto(RISK_SCORES)
    if feed:
        scores = scores.where(F.col("feed") == feed)
    for column in ("transaction_id", "record_id"):
        newest = scores.where(F.col(column) == id).orderBy(F.desc("batch"), F.desc("position"))
        if found := collect(newest.limit(_MAX_SCORES_PER_ID)):
            return found[::-1]
    raise UnknownId(
        f'No score has the id "{id}"{f" in the feed {feed}" if feed else ""}. A record is scored when '
        "it has an id, a date and an amount of zero or more, and is not an exact duplicate. "
        "`novapay trace` shows any record."
    )


def one_transaction(snapshot: Snapshot, id: str, feed: str | None) -> list[Row]:
    """Returns what `scores_of` does, but raises UsageError if the id is in several feeds."""
    scores = scores_of(snapshot, id, feed)
    if len(feeds := sorted({score["feed"] for score in scores})) > 1:
        raise UsageError(f'"{id}" is in the feeds {", ".join(feeds)}. Choose one with --feed.')
    return scores
