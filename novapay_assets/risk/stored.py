"""Reads stored scores: their active versions, their features as columns, and the scores of one id."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from novapay_assets.books.tables import DECISIONS, QUARANTINE_EVENTS
from novapay_assets.errors import UsageError
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.delta import data_files
from novapay_assets.lake.engine.frames import Row, collect, spark_schema
from novapay_assets.lake.schema import TEXT
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk.features import history
from novapay_assets.risk.policy import syntax
from novapay_assets.risk.policy.conditions import Evaluator
from novapay_assets.risk.tables import BESIDE_INPUTS, FEATURES, RISK_SCORES


def has_replacements(snapshot: Snapshot) -> bool:
    """Returns whether any score is an update, or any record was amended and so may have changed its id.

    While this is false every stored score is active, and `active` skips its joins.
    """
    files = data_files.files_of(snapshot.lake.delta(RISK_SCORES)) if snapshot.batch else []
    # "update" sorts last among the roles, so the files' statistics answer without reading a row.
    highest_roles = {file.get("max.role") for file in files}
    return (
        "update" in highest_roles
        or (None in highest_roles and snapshot.has_rows(RISK_SCORES, ("role", "=", "update")))
        or snapshot.has_rows(QUARANTINE_EVENTS, ("amended", "=", True))
    )


def may_have_voids(snapshot: Snapshot) -> bool:
    """Returns whether a decision, or the retraction of a truncated upload, can have voided a record."""
    if snapshot.retracted("transactions"):
        return True
    return bool(snapshot.batches_with("decisions")) and snapshot.has_rows(DECISIONS, ("action", "=", "void"))


def active(snapshot: Snapshot, scores: DataFrame) -> DataFrame:
    """Returns the rows of `scores` that no later version has replaced."""
    if not has_replacements(snapshot):
        return history.unreplaced(scores)
    return history.active_versions(scores, *replacements(snapshot), snapshot.batch + 1)


def replacements(snapshot: Snapshot) -> tuple[DataFrame, DataFrame]:
    """Returns the two things that can replace a score: updates, and amendments to a record's id."""
    return history.updates(snapshot.upto(RISK_SCORES)), history.renamings(snapshot.upto(QUARANTINE_EVENTS))


def flat(scores: DataFrame, columns: Collection[str]) -> DataFrame:
    """Copies the named features out of the `inputs` struct into columns of their own."""
    nested = [name for name in FEATURES.names if name in columns and name not in BESIDE_INPUTS]
    return scores.drop(*nested).select("*", *(f"inputs.{name}" for name in nested)) if nested else scores


def with_keys(snapshot: Snapshot, scores: DataFrame, keys: Sequence[str]) -> DataFrame:
    """Returns each score once for each expression in `keys` that has a value for it, such as a device.

    The expression is in the column `by`, and its value in `key`.
    """
    read = {name for by in keys for name in syntax.columns(syntax.tree(by))}
    columns = sorted({*ID, "position", "batch", "as_at", "customer_id", *read})
    rows = flat(scores, columns).select(columns)

    def apply(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            evaluator = Evaluator(batch)
            for by in keys:
                key = evaluator.key(syntax.tree(by))
                keyed = batch.append_column("by", pa.repeat(by, len(batch))).append_column("key", key)
                yield keyed.filter(key.is_valid())

    return rows.mapInArrow(
        apply, StructType([*rows.schema, *spark_schema(pa.schema({"by": TEXT, "key": TEXT}))])
    )


_MAX_SCORES_PER_ID = 1000


class UnknownId(UsageError):
    """No score has the id that the user gave."""


class SeveralFeeds(UsageError):
    """Transactions of several feeds have the id that the user gave."""

    def __init__(self, id: str, feeds: list[str]) -> None:
        super().__init__(f'"{id}" is in the feeds {", ".join(feeds)}. Choose one with --feed.')
        self.feeds = feeds


def scores_of(snapshot: Snapshot, id: str, feed: str | None) -> list[Row]:
    """Returns the scores with this transaction_id, or else with this record_id, oldest first."""
    for column in ("transaction_id", "record_id"):
        is_record = column == "record_id"
        near = snapshot.with_record_id(RISK_SCORES, id) if is_record else snapshot.with_id(RISK_SCORES, id)
        scores = near.where(F.col("feed") == feed) if feed else near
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
        raise SeveralFeeds(id, feeds)
    return scores
