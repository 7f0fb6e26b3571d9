"""Reads reference data as it was known at a batch. Of several records for one key, the last one applies."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import Row, first_per_key
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import customers
from novapay_assets.reference.tables import CUSTOMER_CHANGES, DOUBTED_QUOTES, MERCHANTS


def _last_judging_batch(snapshot: Snapshot) -> int:
    """Returns the last batch that could change which quotes are doubted. It stored the full list."""
    return max(snapshot.batches_with("fx") + snapshot.batches_with("decisions"), default=0)


def doubted_quotes_at(snapshot: Snapshot) -> DataFrame:
    """Returns the quotes that are doubted at the snapshot."""
    return snapshot.lake.read(DOUBTED_QUOTES).where(F.col("batch") == _last_judging_batch(snapshot))


def doubted_quote_rows(snapshot: Snapshot) -> list[Row]:
    """Returns the doubted quotes, newest first, without an engine query. There are usually none."""
    rows = snapshot.lake.arrow(DOUBTED_QUOTES, filters=[("batch", "=", _last_judging_batch(snapshot))])
    return rows.sort_by([("rate_date", "descending"), ("currency", "ascending")]).to_pylist()


def merchants_at(snapshot: Snapshot) -> DataFrame:
    """Returns the latest version of each merchant."""
    return latest(snapshot.upto(MERCHANTS), ["merchant_id"])


def customers_at(snapshot: Snapshot, customer_ids: DataFrame | None = None) -> DataFrame:
    """Computes the rows of `customer_scd2` at the snapshot, for all customers or only for `customer_ids`."""
    changes = snapshot.upto(CUSTOMER_CHANGES)
    if customer_ids:
        # Sail's semi-join visits every pair of rows that share a key, so the ids are made distinct first.
        changes = changes.join(customer_ids.select("customer_id").distinct(), "customer_id", "left_semi")
    return customers.intervals(changes)


def latest(rows: DataFrame, key: Sequence[str]) -> DataFrame:
    """Returns the row that arrived last for each key."""
    # A correction is a second row for its key. Joined to both, a payment would be booked twice.
    return first_per_key(rows, key, F.desc("position"))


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
