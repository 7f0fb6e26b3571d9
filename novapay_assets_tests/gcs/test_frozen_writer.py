"""A writer freezes just after it has confirmed its lease, and resumes after another writer has taken over."""

from contextlib import ExitStack

import pytest
from deltalake import DeltaTable

from novapay_assets.defs import graph
from novapay_assets.lake.storage.gcs import lease
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import FILES
from novapay_assets.pipeline.rebuilding import rebuild
from novapay_assets.pipeline.steps import LAKE_SCHEMA
from novapay_assets_tests.site import payment, payments


def freeze(monkeypatch, table, meanwhile):
    """Makes the next commit to the table wait while `meanwhile` runs, with the lease expired."""
    commit = DeltaTable.create_write_transaction

    def frozen(delta, *given, **options):
        if delta.table_uri.rstrip("/").endswith(f"/{table}"):
            monkeypatch.setattr(DeltaTable, "create_write_transaction", commit)
            with monkeypatch.context() as patch:
                patch.setattr(lease, "TERM_SECONDS", 0)
                meanwhile()
        commit(delta, *given, **options)

    monkeypatch.setattr(DeltaTable, "create_write_transaction", frozen)


@pytest.mark.parametrize("table", ["bronze", "commits", "risk_scores"])
def test_a_frozen_writer_adds_no_rows_to_a_batch_that_another_has_committed(cloud, monkeypatch, table):
    freeze(monkeypatch, table, cloud.book)
    with pytest.raises(lease.LeaseLost):
        cloud.book({"transactions/a.csv": payments(payment("a"), payment("b"))})
    for name in ("bronze", "silver", "risk_scores"):
        assert DeltaTable(f"{cloud.home.lake}/{name}").count() == 2
    assert cloud.sql("select max(n) from (select count(*) n from commits group by step, batch)") == [(1,)]


def test_a_frozen_writer_cannot_write_even_to_a_table_that_the_other_left_alone(cloud, monkeypatch):
    first, second = Lake.of(cloud.home), Lake.of(cloud.home)
    with first.writing(LAKE_SCHEMA), ExitStack() as later:
        freeze(monkeypatch, "files", lambda: later.enter_context(second.writing(LAKE_SCHEMA)))
        with pytest.raises(lease.LeaseLost):
            first.put(FILES, 1, [{"path": "late"}])
    assert Lake.of(cloud.home).arrow(FILES).num_rows == 0


def test_a_commit_whose_response_was_lost_is_made_once(cloud, emulator):
    lake = Lake.of(cloud.home)
    with lake.writing(LAKE_SCHEMA):
        emulator.set_rules(faults=[{"request": "PUT .*_delta_log", "status": 503, "times": 1, "after": True}])
        lake.put(FILES, 1, [{"path": "once"}])
        assert emulator.injected_statuses() == [503]
    assert lake.arrow(FILES)["path"].to_pylist() == ["once"]


def test_after_a_takeover_a_damaged_table_can_still_be_rebuilt(cloud):
    cloud.book({"transactions/a.csv": payments(payment("a"))})
    cloud.bucket.blob(f"lake/silver/_delta_log/{1:020}.json").upload_from_string(b"torn")
    cloud.bucket.blob("lake/_novapay/writer.lock.taken-over/mark").upload_from_string(b"")
    rebuild(cloud.home, graph.plan())
    assert cloud.sql("select count(*) from silver") == [(1,)]
