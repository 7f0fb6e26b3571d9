"""Entries in the books. None ever changes: a reversal negates one, and a correction takes its place."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import SILVER
from novapay_assets.ingestion.tables import TRANSACTION
from novapay_assets.ingestion.transaction_types import SIGNS
from novapay_assets.lake.frames import spark_type
from novapay_assets.lake.schema import EUROS
from novapay_assets.reference import money

# The step stamps the batch.
COLUMNS = [name for name in SILVER.names if name != "batch"]
QUOTE = ("applied_rate", "per_eur", "rate_date")


def sign() -> Column:
    """What an entry adds to a count of bookings."""
    return F.when(F.col("entry") == "reversal", -1).otherwise(1)


def in_euros(priced: DataFrame) -> DataFrame:
    """Adds `amount_eur` and `net_eur`. An undeclared type has no `net_eur`, so reconciliation stops at it."""
    amount_eur, nothing = F.col("amount_eur"), F.lit(0).cast(spark_type(EUROS))
    effects = {1: amount_eur, -1: -amount_eur, 0: nothing}
    net_eur = F.when(F.col("status") == "declined", nothing)
    for name, direction in SIGNS.items():
        net_eur = net_eur.when(F.col("type") == name, effects[direction])
    return money.with_amount_eur(priced).withColumn("net_eur", net_eur)


def bookings(judged: DataFrame) -> DataFrame:
    """Rows of `silver`, with `replaces`, for the records that were judged fit."""
    # The name is the listed merchant's, where there is one.
    stated = [F.col(f"transaction.{field.name}") for field in TRANSACTION if field.name != "merchant_name"]
    replaces = F.col("replaces").isNotNull()
    priced = judged.where(F.col("fate") == "booked").select(
        *stated,
        "record_id",
        "feed",
        "merchant_name",
        "business_date",
        *QUOTE,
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
    return in_euros(priced)


def standing(entries: DataFrame) -> DataFrame:
    """The entries that no reversal has negated: at most one for an id."""
    is_reversal, key = F.col("entry") == "reversal", ["position", "revision"]
    return entries.where(~is_reversal).join(entries.where(is_reversal).select(*key), key, "left_anti")


def reversals(entries: DataFrame, causes: DataFrame, cause: str) -> DataFrame:
    """Negates the standing entries of the records in `causes`, which has `position` and `cause_id`."""
    undone = (
        standing(entries).drop("cause_id").join(causes.select("position", "cause_id"), "position", "inner")
    )
    negated = {name: -F.col(name) for name in ("amount", "amount_eur", "net_eur")}
    return undone.withColumns(negated | {"entry": F.lit("reversal"), "cause": F.lit(cause)}).select(COLUMNS)


def replaced(corrections: DataFrame) -> DataFrame:
    """The `causes` of the reversals that go with these rows of `bookings`."""
    return corrections.where(F.col("replaces").isNotNull()).select(
        F.col("replaces").alias("position"), "cause_id"
    )


def reinstatements(reversals: DataFrame) -> DataFrame:
    """Books again what these reversals took out, under its old date and rate."""
    negated = {name: -F.col(name) for name in ("amount", "amount_eur", "net_eur")}
    again = {"entry": F.lit("correction"), "cause": F.lit("reinstatement"), "revision": F.col("revision") + 1}
    return reversals.withColumns(negated | again).select(COLUMNS)


def restatements(repriced: DataFrame) -> DataFrame:
    """The corrections of standing entries that were given a new quote."""
    return (
        in_euros(repriced.drop("amount_eur", "net_eur"))
        .withColumns(
            {"entry": F.lit("correction"), "cause": F.lit("restatement"), "revision": F.col("revision") + 1}
        )
        .select(COLUMNS)
    )
