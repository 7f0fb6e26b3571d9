"""Each transaction once: which of an id's scored versions later scores count.

A score row's `role` says. The `first` counts, a `repeat` does not, and an `update` takes the place of the
versions before it: a fix, a resend that restates the booking, or a record that lands again after a void.
"""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import first_of, look_up, null, undescribed, union
from novapay_assets.lake.schema import POSITIONS_PER_BATCH, TIME


def _turn() -> Column:
    """The order of an id's versions. A fixed record keeps its position, and comes first in its batch."""
    return F.greatest("position", F.col("batch") * POSITIONS_PER_BATCH - 1)


def updates(scores: DataFrame) -> DataFrame:
    return scores.where(F.col("role") == "update").select(*ID, _turn().alias("turn"), "as_at")


def renamings(events: DataFrame) -> DataFrame:
    """The ids that fixes have given to records."""
    return events.where("amended").select(
        "position", F.col("batch").alias("fixed_in"), F.col("transaction.transaction_id").alias("fixed_id")
    )


def _is_renamed() -> Column:
    return (F.col("batch") < F.col("fixed_in")) & ~F.col("transaction_id").eqNullSafe(F.col("fixed_id"))


def unreplaced(rows: DataFrame) -> DataFrame:
    """For a history with no update in it."""
    return rows.withColumn("replaced_at", null(TIME))


def standing(stored: DataFrame, updates: DataFrame, renamings: DataFrame, batch: int) -> DataFrame:
    """The stored versions that stand as a batch's transactions begin, with when one of those replaces each.

    A version that the batch replaces still counts for the transactions dated before its replacement, as it
    would if they had come in an earlier batch.
    """
    is_new = F.col("turn") >= batch * POSITIONS_PER_BATCH
    ends = updates.groupBy(*ID).agg(
        F.max(F.when(~is_new, F.col("turn"))).alias("last_update"),
        F.min(F.when(is_new, F.col("as_at"))).alias("replaced_at"),
    )
    renamed = (F.col("position") == F.col("fixed")) & _is_renamed()
    return (
        stored.join(renamings.withColumnRenamed("position", "fixed"), renamed, "left_anti")
        .join(ends, ID, "left")
        .where(F.col("last_update").isNull() | (F.col("last_update") <= _turn()))
        .drop("last_update")
    )


def with_replacement(new: DataFrame) -> DataFrame:
    """Adds `replaced_at` to a batch's own rows: the earliest date among the updates that follow each."""
    is_update = F.col("role") == "update"
    versions = new.select(*ID, "position", "role", "as_at").join(
        new.where(is_update).select(*ID), ID, "left_semi"
    )
    later = Window.partitionBy(*ID).orderBy(F.desc("position")).rowsBetween(Window.unboundedPreceding, -1)
    ends = versions.select(
        "position", F.min(F.when(is_update, F.col("as_at"))).over(later).alias("replaced_at")
    )
    return new.join(ends, "position", "left")


def as_known_in_turn(scores: DataFrame, updates: DataFrame, renamings: DataFrame) -> DataFrame:
    """What `standing` gave each batch, for all batches at once. A row counts from `batch` to `until_batch`.

    In the batch that replaces it, a version has a second row, with its `replaced_at`.
    """
    version, turn = ["position", "batch"], F.col("turn")
    later = updates.join(scores.select(*version, *ID, _turn().alias("own")), ID, "inner").where(
        turn > F.col("own")
    )
    in_batch = F.shiftright(turn + 1, POSITIONS_PER_BATCH.bit_length() - 1).alias("until_batch")
    updated = later.groupBy(*version, in_batch).agg(F.min(turn).alias("turn"), F.min("as_at").alias("as_at"))
    is_fix = turn < F.col("until_batch") * POSITIONS_PER_BATCH
    renamed = renamings.join(scores, "position", "inner").where(_is_renamed())
    ends = (
        updated.withColumn("replaced_at", F.when(~is_fix, F.col("as_at"))),
        unreplaced(renamed).withColumn("until_batch", F.col("fixed_in")),
    )
    both = union(undescribed(each, [*version, "until_batch", "replaced_at"]) for each in ends)
    ended = look_up(
        scores, first_of(both, version, F.asc("until_batch"), F.asc_nulls_first("replaced_at")), version
    )
    until = F.col("until_batch")
    last_batch = ended.where(F.col("replaced_at").isNotNull()).withColumns(
        {"batch": until, "until_batch": until + 1}
    )
    return unreplaced(ended.where(until.isNull() | (until > F.col("batch")))).unionByName(last_batch)
