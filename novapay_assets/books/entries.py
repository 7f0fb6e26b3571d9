"""Entries in the books. None ever changes: a reversal negates one, and a correction takes its place."""

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import pricing
from novapay_assets.books.tables import SILVER
from novapay_assets.ingestion.tables import TRANSACTION
from novapay_assets.ingestion.values.transaction_types import TRADES
from novapay_assets.lake.engine.frames import null, spark_type
from novapay_assets.lake.schema import AMOUNT, EUROS, TEXT, TOTAL

# The step stamps the batch.
COLUMNS = [name for name in SILVER.names if name != "batch"]
# What a reversal negates. A balance that a report states is no amount of the entry's.
_MONEY = [
    each.name
    for each in SILVER.columns
    if each.type in (AMOUNT, EUROS, TOTAL) and each.name != "stated_balance"
]


def sign() -> Column:
    """What an entry adds to a count of bookings."""
    return F.when(F.col("entry") == "reversal", -1).otherwise(1)


def transactions() -> Column:
    """What an entry adds to a count of payments and refunds, in which each sale is once."""
    return F.when(F.col("type").isin(TRADES) & (F.col("counts_in") != "balance"), sign()).otherwise(0)


def _negated(entries: DataFrame, **changes: Column) -> DataFrame:
    return entries.withColumns({name: -F.col(name) for name in _MONEY} | changes).select(COLUMNS)


def bookings(judged: DataFrame, shops: Mapping[str, str]) -> DataFrame:
    """Rows of `silver`, with `replaces`, for the records that were judged fit."""
    # The name is the listed merchant's, where there is one.
    stated = [F.col(f"transaction.{field.name}") for field in TRANSACTION if field.name != "merchant_name"]
    replaces = F.col("replaces").isNotNull()
    quoted = judged.where(F.col("fate") == "booked").select(
        *stated,
        "record_id",
        "feed",
        "merchant_name",
        "business_date",
        *pricing.QUOTES,
        *pricing.QUOTES.values(),
        "fingerprint",
        "_file",
        "_line",
        "position",
        "replaces",
        F.when(replaces, "correction").otherwise("booking").alias("entry"),
        F.when(replaces, "replacement").otherwise(F.col("cause")).alias("cause"),
        F.coalesce("cause_id", F.when(replaces, F.col("record_id"))).alias("cause_id"),
        F.lit(1).cast("long").alias("revision"),
    )
    return pricing.priced(quoted.withColumn("counts_in", pricing.counts_in(shops)))


def standing(entries: DataFrame) -> DataFrame:
    """The entries that no reversal has negated: at most one for an id."""
    is_reversal, key = F.col("entry") == "reversal", ["position", "revision"]
    return entries.where(~is_reversal).join(entries.where(is_reversal).select(*key), key, "left_anti")


def reversals(entries: DataFrame, causes: DataFrame, cause: str) -> DataFrame:
    """Negates the standing entries of the records in `causes`, which has `position` and `cause_id`."""
    undone = (
        standing(entries).drop("cause_id").join(causes.select("position", "cause_id"), "position", "inner")
    )
    return _negated(undone, entry=F.lit("reversal"), cause=F.lit(cause))


def replaced(corrections: DataFrame) -> DataFrame:
    """The `causes` of the reversals that go with these rows of `bookings`."""
    return corrections.where(F.col("replaces").isNotNull()).select(
        F.col("replaces").alias("position"), "cause_id"
    )


def reinstatements(reversals: DataFrame) -> DataFrame:
    """Books again what these reversals took out, under its old date and rate."""
    return _negated(
        reversals, entry=F.lit("correction"), cause=F.lit("reinstatement"), revision=F.col("revision") + 1
    )


def as_settlements(standing: DataFrame) -> DataFrame:
    """The corrections of a provider's sales that count in its shop's feed from now on."""
    return standing.withColumns(
        {
            "counts_in": F.lit("balance"),
            "net_eur": F.lit(0).cast(spark_type(EUROS)),
            "entry": F.lit("correction"),
            "cause": F.lit("settles"),
            "cause_id": null(TEXT),
            "revision": F.col("revision") + 1,
        }
    ).select(COLUMNS)


def restatements(repriced: DataFrame) -> DataFrame:
    """The corrections of standing entries that were given a new quote."""
    return (
        pricing.priced(repriced.drop("amount_eur"))
        .withColumns(
            {"entry": F.lit("correction"), "cause": F.lit("restatement"), "revision": F.col("revision") + 1}
        )
        .select(COLUMNS)
    )
