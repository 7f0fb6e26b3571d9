"""Merchants, customers and doubted quotes, as they were known at a batch."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import customers, versions
from novapay_assets.reference.tables import CUSTOMER_CHANGES, DOUBTED_QUOTES, MERCHANTS


def _last_judged(snapshot: Snapshot) -> int:
    """The last batch that could change which quotes are doubted."""
    return max(snapshot.batches_with("fx") + snapshot.batches_with("decisions"), default=0)


def doubted_quotes_at(snapshot: Snapshot) -> DataFrame:
    return snapshot.lake.read(DOUBTED_QUOTES).where(F.col("batch") == _last_judged(snapshot))


def doubted_quote_rows(snapshot: Snapshot) -> list[Row]:
    """The same with no engine, newest first. There are usually none."""
    rows = snapshot.lake.arrow(DOUBTED_QUOTES, filters=[("batch", "=", _last_judged(snapshot))])
    return rows.sort_by([("rate_date", "descending"), ("currency", "ascending")]).to_pylist()


def merchants_at(snapshot: Snapshot) -> DataFrame:
    return versions.latest(snapshot.upto(MERCHANTS), ["merchant_id"])


def customers_at(snapshot: Snapshot, named: DataFrame | None = None) -> DataFrame:
    """Rows of `customer_scd2`: of all customers, or of those whose `customer_id` is named."""
    changes = snapshot.upto(CUSTOMER_CHANGES)
    if named:
        # Sail's semi-join meets each pair of rows that share a key.
        changes = changes.join(named.select("customer_id").distinct(), "customer_id", "left_semi")
    return customers.intervals(changes)
