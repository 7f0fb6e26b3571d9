"""Merchants and customers, as they were known at a batch."""

from pyspark.sql import DataFrame

from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import customers, versions
from novapay_assets.reference.tables import CUSTOMER_CHANGES, MERCHANTS


def merchants_at(snapshot: Snapshot) -> DataFrame:
    return versions.latest(snapshot.upto(MERCHANTS), ["merchant_id"])


def customers_at(snapshot: Snapshot, named: DataFrame | None = None) -> DataFrame:
    """Rows of `customer_scd2`: of all customers, or of those whose `customer_id` is named."""
    changes = snapshot.upto(CUSTOMER_CHANGES)
    return customers.intervals(changes.join(named, "customer_id", "left_semi") if named else changes)
