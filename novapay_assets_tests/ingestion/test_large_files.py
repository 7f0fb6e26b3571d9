"""A file with more records than a batch may hold is split into several batches, committed together."""

import pytest

from novapay_assets.defs import graph
from novapay_assets.ingestion.landing import batching
from novapay_assets.lake.batches import CommitLog
from novapay_assets.pipeline.verifying import verify
from novapay_assets_tests.site import payment, payments

LARGE = payments(*(payment(n % 7, at=f"2025-03-14T10:0{n % 7}:00Z", customer="c") for n in range(8)))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batching, "MAX_BATCH_RECORDS", 4)
    monkeypatch.setattr(batching, "PART_RECORDS", 3)


def test_a_split_file_counts_as_one_file_when_it_is_resent_grows_or_is_voided(site):
    site.book({"transactions/a.csv": LARGE})
    assert site.sql("select batch, records, records_before from files order by 1") == [
        (1, 3, None),
        (2, 3, 3),
        (3, 2, 6),
    ]
    assert site.sql("select _line, batch, position % 4294967296 from bronze order by 1") == [
        (n + 2, n // 3 + 1, n % 3) for n in range(8)
    ]
    assert site.sql("select inputs.customer_count_1h from risk_scores order by 1") == [(n,) for n in range(7)]
    assert site.sql("select _line, status from quarantine") == [(9, "duplicate")]

    site.book({"transactions/again.csv": LARGE})
    site.append("transactions/a.csv", payment("later") + "\n")
    site.book()
    assert site.sql("select count(*), sum(net_eur), count(distinct left(record_id, 16)) from silver") == [
        (8, 80, 1)
    ]
    site.book({"decisions/a.csv": "action,decided_by,reason,file\nvoid,Ada,wrong,transactions/a.csv\n"})
    assert site.sql("select sum(net_eur) from silver") == [(0,)]
    assert [each for each in verify(site.home, graph.plan())[1] if each.differing] == []


def test_a_split_file_that_is_interrupted_and_then_removed_leaves_no_rows(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(CommitLog, "commit", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            site.book({"transactions/a.csv": LARGE})
    (site.path / "landing/transactions/a.csv").unlink()
    for id in "xy":
        site.book({f"transactions/{id}.csv": payments(payment(id))})
    assert site.sql("select transaction_id, batch from silver order by 1") == [("x", 1), ("y", 2)]
    assert site.sql("select count(*) from bronze") == site.sql("select count(*) from files") == [(2,)]


def test_a_grown_file_that_is_read_from_its_start_keeps_its_batches_within_the_limit(site):
    site.book({"customers/all.csv": "customer_id,country\n" + "".join(f"c{n},FR\n" for n in range(9))})
    site.book({"customers/one.csv": "customer_id,country\nc1,DE\n"})
    site.append("customers/all.csv", "c9,FR\n")
    site.book({"transactions/a.csv": payments(payment("a"), payment("b"))})
    assert site.sql("select count(*) from silver") == [(2,)]
    assert site.sql("select max(records) from batches") == [(3,)]
