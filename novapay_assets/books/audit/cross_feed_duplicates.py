"""Payments that stand in the books of two feeds."""

from collections.abc import Sequence
from datetime import date
from itertools import chain

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.entries import standing
from novapay_assets.lake.engine.frames import collect

_SIEVE = ["transaction_id", "transaction_date"]
# Feeds may read a merchant or a customer in different ways, so those are not compared.
_PAYMENT = [*_SIEVE, "amount", "currency", "type"]
_ENTRY = ["position", "revision", "entry", "record_id", "feed", "_file", "net_eur"]
# A join holds this many ids in memory.
_AT_A_TIME = 1_000_000


def _shared(suspects: DataFrame, silver: DataFrame) -> DataFrame:
    """The ids and times of the suspects that another feed has too."""
    ids = suspects.select(*_SIEVE, F.col("feed").alias("own_feed"))
    pairs = ids.join(silver.select(*_SIEVE, "feed"), _SIEVE, "inner")
    return pairs.where(F.col("feed") != F.col("own_feed")).select(*_SIEVE)


def on_days(entries: DataFrame, days: Sequence[date]) -> DataFrame:
    return entries.where(F.col("business_date").isin(*days))


def days_in_doubt(suspects: DataFrame, silver: DataFrame) -> list[date]:
    """The days on which a suspect may repeat another feed. Some are read at a time, and no others."""
    groups: list[list[date]] = []
    entries = _AT_A_TIME
    for day in collect(suspects.groupBy("business_date").count().orderBy("business_date")):
        if entries >= _AT_A_TIME:
            groups, entries = [*groups, []], 0
        groups[-1].append(day["business_date"])
        entries += day["count"]
    shared = (
        days for days in groups if not _shared(on_days(suspects, days), on_days(silver, days)).isEmpty()
    )
    return list(chain.from_iterable(shared))


def booked_before(suspects: DataFrame, silver: DataFrame) -> DataFrame:
    """The standing `suspects` whose payment another feed booked first, with `first_feed` and `first_file`."""
    stand = standing(silver.join(_shared(suspects, silver), _SIEVE, "left_semi").select(*_PAYMENT, *_ENTRY))
    firsts = stand.groupBy(*_PAYMENT).agg(
        F.min_by("feed", "position").alias("first_feed"), F.min_by("_file", "position").alias("first_file")
    )
    twins = stand.join(firsts, _PAYMENT, "inner").where(F.col("feed") != F.col("first_feed"))
    return twins.join(suspects.select("position"), "position", "left_semi")
