"""Reference facts: for one key, the last record wins."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import first_of


def latest(facts: DataFrame, key: Sequence[str]) -> DataFrame:
    # A correction is a second row for its key. Joined to both, a payment would be booked twice.
    return first_of(facts, key, F.desc("position"))


def news(stated: DataFrame, known: DataFrame, key: Sequence[str], values: Sequence[str]) -> DataFrame:
    """The statements that change what is known. A history sent again every day adds nothing."""
    standing = latest(known.join(stated.select(*key), list(key), "left_semi"), key)
    before = standing.select(*key, F.struct(*values).alias("before"))
    compared = latest(stated, key).join(before, list(key), "left")
    same = F.col("before").isNotNull()
    for name in values:
        same &= F.col(name).eqNullSafe(F.col(f"before.{name}"))
    return compared.where(~same).drop("before")
