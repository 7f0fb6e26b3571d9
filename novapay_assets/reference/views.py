"""Reads reference data as it was known at a batch. Of several records for one key, the last one applies."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import customers, versions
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
    return versions.latest(snapshot.upto(MERCHANTS), ["merchant_id"])


def customers_at(snapshot: Snapshot, customer_ids: DataFrame | None = None) -> DataFrame:
    """Computes the rows of `customer_scd2` at the snapshot, for all customers or only for `customer_ids`."""
    changes = snapshot.upto(CUSTOMER_CHANGES)
    if customer_ids:
        # Sail's semi-join visits every pair of rows that share a key, so the ids are made distinct first.
        changes = changes.join(customer_ids.select("customer_id").distinct(), "customer_id", "left_semi")
    return customers.intervals(changes)
