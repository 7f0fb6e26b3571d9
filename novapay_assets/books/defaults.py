"""What a transaction's money columns mean where its record leaves them out."""

from collections.abc import Callable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.transaction_types import INCOMING
from novapay_assets.lake.frames import spark_type
from novapay_assets.lake.schema import AMOUNT, EUROS, TOTAL

# Gives a transaction's value by its name, wherever the frame keeps it.
Getter = Callable[[str], Column]


def in_struct(name: str) -> Getter:
    return lambda value: F.col(f"{name}.{value}")


def usual(get: Getter) -> dict[str, Column]:
    return {
        "direction": F.when(get("type").isin(INCOMING), "in").otherwise("out"),
        "settled_amount": get("amount"),
        "settled_currency": get("currency"),
        "provider_fee": F.lit(0).cast(spark_type(AMOUNT)),
    }


def filled(get: Getter) -> dict[str, Column]:
    return {name: F.coalesce(get(name), value) for name, value in usual(get).items()}


def completed_entries(entries: DataFrame) -> DataFrame:
    """An entry of format 1 is a payment or a refund with no fee, settled in its own currency."""
    amount, nothing = F.col("amount"), F.lit(0).cast(spark_type(EUROS))
    change = (
        F.when(F.col("status") == "declined", 0).when(F.col("type") == "payment", amount).otherwise(-amount)
    )
    values = usual(F.col) | {
        "settled_rate": F.col("applied_rate"),
        "settled_rate_date": F.col("rate_date"),
        "fee_eur": nothing,
        "fx_difference_eur": nothing,
        "balance_change": change.cast(spark_type(TOTAL)),
        "counts_in": F.lit("both"),
    }
    is_older = F.col("direction").isNull()
    return entries.withColumns(
        {name: F.when(is_older, value).otherwise(F.col(name)) for name, value in values.items()}
    )
