"""What a transaction's money columns mean where its record leaves them out."""

from collections.abc import Callable

from pyspark.sql import Column
from pyspark.sql import functions as F

from novapay_assets.ingestion.values.transaction_types import INCOMING
from novapay_assets.lake.engine.frames import spark_type
from novapay_assets.lake.schema import AMOUNT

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
