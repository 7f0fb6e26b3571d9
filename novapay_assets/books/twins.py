"""Payments that stand in the books of two feeds."""

from collections.abc import Sequence
from datetime import date

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries

# Feeds may read a merchant or a customer in different ways, so those are not compared.
_PAYMENT = ["transaction_id", "transaction_date", "amount", "currency", "type"]
_ENTRY = ["position", "revision", "entry", "record_id", "feed", "_file", "net_eur"]


def _near(silver: DataFrame, days: Sequence[date]) -> DataFrame:
    """Naming the days lets the engine skip the rest of the books."""
    return silver.where(F.col("business_date").isin(*days)) if days else silver


def _shared_ids(suspects: DataFrame, silver: DataFrame) -> DataFrame:
    ids = suspects.select("transaction_id", F.col("feed").alias("own_feed"))
    pairs = ids.join(silver.select("transaction_id", "feed"), "transaction_id", "inner")
    return pairs.where(F.col("feed") != F.col("own_feed")).select("transaction_id")


def share_an_id(suspects: DataFrame, silver: DataFrame, days: Sequence[date]) -> bool:
    """Whether another feed has the id of one of these entries. Usually none has, and this query is small."""
    return not _shared_ids(suspects, _near(silver, days)).isEmpty()


def booked_before(suspects: DataFrame, silver: DataFrame, days: Sequence[date] = ()) -> DataFrame:
    """The standing `suspects` whose payment another feed booked first, with `first_feed` and `first_file`."""
    near = _near(silver, days)
    alike = near.join(_shared_ids(suspects, near), "transaction_id", "left_semi")
    stand = entries.standing(alike.select(*_PAYMENT, *_ENTRY))
    firsts = stand.groupBy(*_PAYMENT).agg(
        F.min_by("feed", "position").alias("first_feed"), F.min_by("_file", "position").alias("first_file")
    )
    twins = stand.join(firsts, _PAYMENT, "inner").where(F.col("feed") != F.col("first_feed"))
    return twins.join(suspects.select("position"), "position", "left_semi")
