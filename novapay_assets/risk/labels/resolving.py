"""Which transaction a label is about, and which label stands."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import first_of, look_up


def _owners(labels: DataFrame, scored: DataFrame) -> DataFrame:
    """Labels without a feed, with the first feed to have used their id, and whether that settles it."""
    unnamed = labels.where(F.col("feed").isNull()).drop("feed")
    uses = (
        scored.select(*ID, "as_at")
        .join(unnamed.select("transaction_id"), "transaction_id", "left_semi")
        .groupBy(*ID)
        .agg(F.min("as_at").alias("as_at"))
    )
    ordered = F.sort_array(F.collect_list(F.struct("as_at", "feed")))
    owners = uses.groupBy("transaction_id").agg(ordered.alias("uses"))
    # A feed that uses the id after the verdict cannot have been meant.
    rival_at = F.get("uses", 1)["as_at"]
    return unnamed.join(owners, "transaction_id", "inner").withColumns(
        {
            "feed": F.get("uses", 0)["feed"],
            "is_ambiguous": F.coalesce(rival_at <= F.col("labelled_at"), F.lit(False)),
        }
    )


def with_feed(labels: DataFrame, scored: DataFrame) -> DataFrame:
    """A label without a feed is about the one feed that had its id by then; of several, about none."""
    settled = _owners(labels, scored).where(~F.col("is_ambiguous"))
    # Not a union: Sail cannot group one of a stored column, which has a comment, and a computed one.
    both = labels.join(settled.select("position", F.col("feed").alias("owner")), "position", "left")
    named = both.withColumn("feed", F.coalesce("feed", "owner")).select(labels.columns)
    return named.where(F.col("feed").isNotNull())


def ambiguous(labels: DataFrame, scored: DataFrame) -> DataFrame:
    return _owners(labels, scored).where("is_ambiguous").select("transaction_id", "position")


def unmatched(labels: DataFrame, scored: DataFrame) -> DataFrame:
    """The labels of no scored transaction. A later one for the same id, with the right feed, mends one."""
    uses = scored.select(F.col("feed").alias("used_by"), "transaction_id")
    fitting = labels.join(uses, "transaction_id", "inner").where(
        F.coalesce("feed", "used_by") == F.col("used_by")
    )
    last = fitting.groupBy("transaction_id").agg(F.max("position").alias("last_match"))
    return labels.join(last, "transaction_id", "left").where(
        F.coalesce("last_match", F.lit(0)) < F.col("position")
    )


def of_frauds(labels: DataFrame, also: Column | None = None) -> DataFrame:
    """The labels of the transactions that have a fraud label among them, and those for which `also` holds."""
    accused = labels.where("is_fraud").select(*ID, F.lit(True).alias("is_accused")).distinct()
    is_kept = F.col("is_accused") if also is None else F.col("is_accused") | also
    return look_up(labels, accused, ID).where(is_kept).drop("is_accused")


def overruled(stated: DataFrame, chargebacks: DataFrame) -> DataFrame:
    """A report lags its dates. So a chargeback also withdraws a later good label that did not know of it."""
    lost = chargebacks.where(F.col("withdrawn_at").isNull()).groupBy(*ID)
    both = look_up(
        stated, lost.agg(F.max("batch").alias("known_in"), F.min("labelled_at").alias("raised_at")), ID
    )
    is_void = ~F.col("is_fraud") & (F.col("batch") < F.col("known_in"))
    return both.withColumns(
        {
            "withdrawn_at": F.when(is_void, F.col("raised_at")),
            "withdrawn_in": F.when(is_void, F.col("known_in")),
        }
    )


def standing(labels: DataFrame) -> DataFrame:
    """Each transaction's latest label. The labels must have their feeds."""
    # Few are labelled twice, and a window over all the rest would be slow.
    twice = labels.groupBy(*ID).count().where(F.col("count") > 1).select(*ID)
    latest = first_of(labels.join(twice, ID, "left_semi"), ID, F.desc("labelled_at"), F.desc("position"))
    return labels.join(twice, ID, "left_anti").unionByName(latest)
