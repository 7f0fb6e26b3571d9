"""Resolves which transaction a label is about, and which of a transaction's labels is the latest."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import first_per_key, look_up


def _owners(labels: DataFrame, scored: DataFrame) -> DataFrame:
    """Gives each label that has no feed the first feed that used its id, and adds `is_ambiguous`."""
    unnamed = labels.where(F.col("feed").isNull()).drop("feed")
    uses = (
        scored.select(*ID, "as_at")
        .join(unnamed.select("transaction_id"), "transaction_id", "left_semi")
        .groupBy(*ID)
        .agg(F.min("as_at").alias("as_at"))
    )
    ordered = F.sort_array(F.collect_list(F.struct("as_at", "feed")))
    owners = uses.groupBy("transaction_id").agg(ordered.alias("uses"))
    # A label cannot be about a feed that first used the id after the label was given.
    second_use_at = F.get("uses", 1)["as_at"]
    return unnamed.join(owners, "transaction_id", "inner").withColumns(
        {
            "feed": F.get("uses", 0)["feed"],
            "is_ambiguous": F.coalesce(second_use_at <= F.col("labelled_at"), F.lit(False)),
        }
    )


def with_feed(labels: DataFrame, scored: DataFrame) -> DataFrame:
    """Fills in a missing feed with the only feed that had used the id by then, or else drops the label."""
    resolved = _owners(labels, scored).where(~F.col("is_ambiguous"))
    # This is a join because Sail cannot group a union of a stored column, which has a comment, with a
    # computed one.
    both = labels.join(resolved.select("position", F.col("feed").alias("owner")), "position", "left")
    named = both.withColumn("feed", F.coalesce("feed", "owner")).select(labels.columns)
    return named.where(F.col("feed").isNotNull())


def ambiguous(labels: DataFrame, scored: DataFrame) -> DataFrame:
    """Returns the labels that have no feed, and whose id several feeds had used by then."""
    return _owners(labels, scored).where("is_ambiguous").select("transaction_id", "position")


def unmatched(labels: DataFrame, scored: DataFrame) -> DataFrame:
    """Returns the labels that match no scored transaction.

    A label is left out once a later label for the same id does match, since the later one corrects it.
    """
    uses = scored.select(F.col("feed").alias("used_by"), "transaction_id")
    matching = labels.join(uses, "transaction_id", "inner").where(
        F.coalesce("feed", "used_by") == F.col("used_by")
    )
    last = matching.groupBy("transaction_id").agg(F.max("position").alias("last_match"))
    return labels.join(last, "transaction_id", "left").where(
        F.coalesce("last_match", F.lit(0)) < F.col("position")
    )


def of_frauds(labels: DataFrame, also: Column | None = None) -> DataFrame:
    """Returns all labels of each transaction that has a fraud label, and any label that meets `also`."""
    frauds = labels.where("is_fraud").select(*ID, F.lit(True).alias("has_fraud_label")).distinct()
    is_kept = F.col("has_fraud_label") if also is None else F.col("has_fraud_label") | also
    return look_up(labels, frauds, ID).where(is_kept).drop("has_fraud_label")


def overruled(stated: DataFrame, chargebacks: DataFrame) -> DataFrame:
    """Withdraws each good label that arrived in an earlier batch than a chargeback on its transaction.

    Providers report chargebacks late, so a good label can be dated after a chargeback that its author did not
    know about.
    """
    lost = chargebacks.where(F.col("withdrawn_at").isNull()).groupBy(*ID)
    both = look_up(
        stated, lost.agg(F.max("batch").alias("known_in"), F.min("labelled_at").alias("raised_at")), ID
    )
    is_overruled = ~F.col("is_fraud") & (F.col("batch") < F.col("known_in"))
    return both.withColumns(
        {
            "withdrawn_at": F.when(is_overruled, F.col("raised_at")),
            "withdrawn_in": F.when(is_overruled, F.col("known_in")),
        }
    )


def latest(labels: DataFrame) -> DataFrame:
    """Returns each transaction's latest label. The labels must have their feeds."""
    # Few transactions are labelled twice, and a window over all the others would be slow.
    twice = labels.groupBy(*ID).count().where(F.col("count") > 1).select(*ID)
    last = first_per_key(labels.join(twice, ID, "left_semi"), ID, F.desc("labelled_at"), F.desc("position"))
    return labels.join(twice, ID, "left_anti").unionByName(last)
