"""Reference facts: for one key, the last record wins."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import first_of


def latest(rows: DataFrame, key: Sequence[str]) -> DataFrame:
    """Returns the row that arrived last for each key."""
    # A correction is a second row for its key. Joined to both, a payment would be booked twice.
    return first_of(rows, key, F.desc("position"))


def changed_rows(stated: DataFrame, known: DataFrame, key: Sequence[str], values: Sequence[str]) -> DataFrame:
    """Returns the last `stated` row of each key, if its `values` differ from the latest `known` row.

    A file that repeats the whole history every day therefore adds only its changes.
    """
    current = latest(known.join(stated.select(*key), list(key), "left_semi"), key)
    before = current.select(*key, F.struct(*values).alias("before"))
    compared = latest(stated, key).join(before, list(key), "left")
    is_same = F.col("before").isNotNull()
    for name in values:
        is_same &= F.col(name).eqNullSafe(F.col(f"before.{name}"))
    return compared.where(~is_same).drop("before")
