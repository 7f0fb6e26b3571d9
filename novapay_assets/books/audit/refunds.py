"""Refunds against their originals. This only reports: the money did move, so nothing is held back."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books.entries import sign

_KEY = ["feed", "original"]


def _by_original(entries: DataFrame) -> DataFrame:
    """A payment is there under its id, and under the reference that its provider gives to all its events."""
    approved = entries.where((F.col("status") == "approved") & F.col("type").isin("payment", "refund"))
    is_payment, named = F.col("type") == "payment", F.col("original_transaction_id")
    by_id = approved.withColumns(
        {"original": F.when(is_payment, F.col("transaction_id")).otherwise(named), "is_alias": F.lit(False)}
    )
    # `concat` drops the column's description, without which Sail could not group the union.
    by_reference = approved.where(is_payment & (named != F.col("transaction_id"))).withColumns(
        {"original": F.concat(named), "is_alias": F.lit(True)}
    )
    return by_id.where(F.col("original").isNotNull()).unionByName(by_reference)


def put_in_doubt(new: DataFrame) -> DataFrame:
    """The originals that these entries refund, or take out of the books."""
    doubtful = (F.col("type") == "refund") | (F.col("entry") == "reversal")
    return _by_original(new.where(doubtful)).select(*_KEY).distinct()


def faults(entries: DataFrame, originals: DataFrame) -> DataFrame:
    """A row for each of these originals that is refunded and not booked, or refunded beyond its amount."""
    is_refund, stands = F.col("type") == "refund", F.col("count") > 0
    # A refund that failed comes in, and a capture that was undone goes out.
    way = F.when(is_refund == (F.col("direction") == "out"), 1).otherwise(-1)
    standing = (
        # Sail holds the left side in memory. A semi-join would have all the books there.
        originals.join(_by_original(entries), _KEY, "inner")
        .groupBy(*_KEY, "type", "transaction_id", "currency", "is_alias")
        .agg(
            F.sum(sign()).alias("count"),
            *(F.sum(F.col(name) * way).alias(name) for name in ("amount", "amount_eur")),
        )
        .where(stands)
        # Later payments of a subscription may name its first, and are no part of that one.
        .withColumn("has_own", F.max(~is_refund & ~F.col("is_alias")).over(Window.partitionBy(*_KEY)))
        .where(~(F.col("is_alias") & F.col("has_own")))
    )
    totals = standing.groupBy(*_KEY).agg(
        F.max(F.when(is_refund, F.col("transaction_id"))).alias("refund"),
        (F.min("currency") == F.max("currency")).alias("alike"),
        F.min("currency").alias("currency"),
        *(
            F.sum(F.when(holds, F.col(name))).alias(f"{side}_{name}")
            for side, holds in (("paid", ~is_refund), ("refunded", is_refund))
            for name in ("amount", "amount_eur")
        ),
    )
    # Rates move between a payment and its refund, so euros are compared only across currencies.
    alike = F.col("alike")
    compared = totals.select(
        *_KEY,
        "refund",
        F.when(alike, F.col("currency")).otherwise("EUR").alias("currency"),
        *(
            F.when(alike, F.col(f"{side}_amount").cast("decimal(32, 4)"))
            .otherwise(F.col(f"{side}_amount_eur").cast("decimal(32, 4)"))
            .alias(side)
            for side in ("paid", "refunded")
        ),
    )
    at_fault = F.col("paid").isNull() | (F.col("refunded") > F.col("paid"))
    return compared.where(F.col("refund").isNotNull() & at_fault)
