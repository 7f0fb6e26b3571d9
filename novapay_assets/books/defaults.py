"""The defaults for the money columns that a transaction record may leave out.

Bronze and quarantine keep such a column null, as it was received, and silver stores the default. Code that
compares the two therefore fills in the defaults first.
"""

from collections.abc import Callable

from pyspark.sql import Column
from pyspark.sql import functions as F

from novapay_assets.ingestion.values.transaction_types import INCOMING
from novapay_assets.lake.engine.frames import spark_type
from novapay_assets.lake.schema import AMOUNT

# Returns one of a transaction's values by name. Use `F.col` where the values are top-level columns, as in
# silver, and `in_struct("transaction")` where they are nested, as in bronze.
Getter = Callable[[str], Column]


def in_struct(struct: str) -> Getter:
    """Returns a getter for the fields of a struct column."""
    return lambda name: F.col(f"{struct}.{name}")


def default_values(get: Getter) -> dict[str, Column]:
    """Returns the default of each optional money column, by the column's name."""
    return {
        "direction": F.when(get("type").isin(INCOMING), "in").otherwise("out"),
        "settled_amount": get("amount"),
        "settled_currency": get("currency"),
        "provider_fee": F.lit(0).cast(spark_type(AMOUNT)),
    }


def stated_or_default(get: Getter) -> dict[str, Column]:
    """Returns each optional money column as the record states it, or its default where it is null."""
    return {name: F.coalesce(get(name), default) for name, default in default_values(get).items()}
