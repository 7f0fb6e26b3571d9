"""Decides which scored version of a transaction later scores count, so that each is counted once.

A score's `role` decides it. The `first` version counts, a `repeat` does not, and an `update` replaces the
versions before it. An update is a fix, a resend that restates the booking, or a record that lands again after
a void.
"""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import first_per_key, look_up, null, union, without_descriptions
from novapay_assets.lake.schema import POSITIONS_PER_BATCH, TIME


def _sequence() -> Column:
    """Returns the sort key of an id's versions.

    A fixed record keeps its old position, but sorts first in the batch that fixed it.
    """
    return F.greatest("position", F.col("batch") * POSITIONS_PER_BATCH - 1)


def updates(scores: DataFrame) -> DataFrame:
    """Returns the id, the `sequence` and the time of each score that replaces earlier versions."""
    return scores.where(F.col("role") == "update").select(*ID, _sequence().alias("sequence"), "as_at")


def renamings(events: DataFrame) -> DataFrame:
    """Returns the id that each amendment, such as a fix, gave to its record."""
    return events.where("amended").select(
        "position", F.col("batch").alias("fixed_in"), F.col("transaction.transaction_id").alias("fixed_id")
    )


def _is_renamed() -> Column:
    return (F.col("batch") < F.col("fixed_in")) & ~F.col("transaction_id").eqNullSafe(F.col("fixed_id"))


def unreplaced(rows: DataFrame) -> DataFrame:
    """Adds a null `replaced_at`, for a history that has no update."""
    return rows.withColumn("replaced_at", null(TIME))


def active_versions(stored: DataFrame, updates: DataFrame, renamings: DataFrame, batch: int) -> DataFrame:
    """Returns the stored versions that are active before a batch's transactions, each with its `replaced_at`.

    A version that the batch replaces still counts for the transactions dated before its replacement, as it
    would if they had arrived in an earlier batch.
    """
    is_new = F.col("sequence") >= batch * POSITIONS_PER_BATCH
    ends = updates.groupBy(*ID).agg(
        F.max(F.when(~is_new, F.col("sequence"))).alias("last_update"),
        F.min(F.when(is_new, F.col("as_at"))).alias("replaced_at"),
    )
    renamed = (F.col("position") == F.col("fixed")) & _is_renamed()
    return (
        stored.join(renamings.withColumnRenamed("position", "fixed"), renamed, "left_anti")
        .join(ends, ID, "left")
        .where(F.col("last_update").isNull() | (F.col("last_update") <= _sequence()))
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


def versions_by_batch(scores: DataFrame, updates: DataFrame, renamings: DataFrame) -> DataFrame:
    """Returns what `active_versions` gave each batch, for all batches at once.

    A row counts from `batch` up to `until_batch`. For the batch that replaces it, a version has a second row,
    which has its `replaced_at`.
    """
    version, sequence = ["position", "batch"], F.col("sequence")
    later = updates.join(scores.select(*version, *ID, _sequence().alias("own")), ID, "inner").where(
        sequence > F.col("own")
    )
    in_batch = F.shiftright(sequence + 1, POSITIONS_PER_BATCH.bit_length() - 1).alias("until_batch")
    updated = later.groupBy(*version, in_batch).agg(
        F.min(sequence).alias("sequence"), F.min("as_at").alias("as_at")
    )
    is_fix = sequence < F.col("until_batch") * POSITIONS_PER_BATCH
    renamed = renamings.join(scores, "position", "inner").where(_is_renamed())
    ends = (
        updated.withColumn("replaced_at", F.when(~is_fix, F.col("as_at"))),
        unreplaced(renamed).withColumn("until_batch", F.col("fixed_in")),
    )
    both = union(without_descriptions(each, [*version, "until_batch", "replaced_at"]) for each in ends)
    ended = look_up(
        scores, first_per_key(both, version, F.asc("until_batch"), F.asc_nulls_first("replaced_at")), version
    )
    until = F.col("until_batch")
    last_batch = ended.where(F.col("replaced_at").isNotNull()).withColumns(
        {"batch": until, "until_batch": until + 1}
    )
    return unreplaced(ended.where(until.isNull() | (until > F.col("batch")))).unionByName(last_batch)
