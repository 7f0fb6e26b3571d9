"""Sail stands in for Databricks' serverless compute: both give the job an existing Spark Connect session."""

import pickle
from decimal import Decimal

from novapay_assets.lake.engine import sessions
from novapay_assets.lake.storage.folders import LocalFolder
from novapay_assets.settings import Settings
from novapay_assets_tests.cloud.passes import FIRST, SECOND

EXTRA = (
    '{"transaction_id": "j", "amount": 1, "currency": "EUR", "transaction_date": "2025-03-14", '
    '"merchant_name": "Shop", "note": "kept"}\n'
)


def test_on_a_provided_connect_session_no_executor_reads_landing(site, spark, monkeypatch):
    def refuse_pickling(_):
        raise pickle.PicklingError("an executor cannot reach storage")

    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "client.5.0")
    monkeypatch.setattr(sessions, "_running", [])
    monkeypatch.setattr(LocalFolder, "__reduce__", refuse_pickling)
    assert sessions.start(Settings(engine="databricks")).spark is spark

    site.book(FIRST | SECOND | {"transactions/extra.jsonl": EXTRA, "transactions/bad.csv": "a,b\n1,2\n"})
    assert site.sql("select transaction_id, amount_eur, extra from silver where amount < 99 order by 1") == [
        ("a", Decimal("10.10"), {}),
        ("c", Decimal("2.67"), {}),
        ("j", Decimal("1.00"), {"note": "kept"}),
        ("late", Decimal("16.00"), {}),
    ]
    assert site.sql("select path from files where status = 'refused'") == [("transactions/bad.csv",)]
