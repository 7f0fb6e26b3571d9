"""Tests the check that reads the published marts back and compares them with the lake."""

import shutil
from datetime import timedelta
from decimal import Decimal

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from novapay_assets.marts import readback
from novapay_assets_tests.cloud.passes import FIRST, SECOND, publish
from novapay_assets_tests.site import payment, payments


def test_only_changed_slices_are_read_back_and_a_difference_of_one_cent_is_found(site, monkeypatch):
    assert publish(site) == {}
    site.book(FIRST)
    assert publish(site)["from_batch"] == 1
    site.book(SECOND)
    assert publish(site)["from_batch"] == 2
    with monkeypatch.context() as patch:
        patch.setattr(readback, "AUDIT_EVERY", timedelta(0))
        assert publish(site)["from_batch"] == 1

    # The damage is in a slice that the next publication does not touch.
    table = DeltaTable(site.home.warehouse / "mart_transactions")
    stored = table.to_pyarrow_table(engine="datafusion")
    rows = [
        row | {"net_eur": Decimal("10.11")} if row["transaction_id"] == "a" else row
        for row in stored.to_pylist()
    ]
    write_deltalake(table, pa.Table.from_pylist(rows, stored.schema), mode="overwrite")
    site.book({"transactions/c.csv": payments(payment("e"))})
    damage = ["mart_transactions, batch 1: net_eur is 100000000000010.11, and 100000000000010.10 in the lake"]
    assert publish(site)["offenders"] == damage
    still = publish(site)
    assert still["offenders"] == damage

    assert still["next"].startswith(f"Remove {site.home.warehouse}.")
    shutil.rmtree(site.home.warehouse)
    assert publish(site)["slices_differing"] == 0
