"""A table that has lost committed data stops all work that could build on it, with an error that names it."""

import shutil

import pytest
from deltalake import DeltaTable

from novapay_assets.defs.graph import plan
from novapay_assets.errors import NovapayError
from novapay_assets.lake.delta.upkeep import housekeeping
from novapay_assets.pipeline.rebuilding import rebuild
from novapay_assets.pipeline.verifying import verify
from novapay_assets_tests.commands import run
from novapay_assets_tests.site import Site, payment, payments

BOOKED = "select transaction_id from mart_transactions order by 1"
LOSSES = {
    "emptied": lambda entry: entry.write_bytes(b""),
    "filled with zeros": lambda entry: entry.write_bytes(bytes(entry.stat().st_size)),
    "truncated after a line": lambda entry: entry.write_bytes(entry.read_bytes().splitlines(True)[0]),
    "removed": lambda entry: entry.unlink(),
    "removed with its checksum": lambda entry: [
        each.unlink() for each in entry.parent.glob(f"{entry.stem}.*")
    ],
}


def file_of(name):
    return {f"transactions/{name}.csv": payments(payment(name))}


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    """Returns a home whose second batch is booked but not published, and whose landing is empty."""
    site = Site(tmp_path_factory.mktemp("intact"))
    site.run(file_of("a"))
    site.book(file_of("b"))
    shutil.rmtree(site.path / "landing")
    return site


@pytest.fixture
def site(intact, tmp_path):
    return Site(shutil.copytree(intact.path, tmp_path / "home"))


def last_entry(site, table):
    return max((site.path / f"lake/{table}/_delta_log").glob("*.json"))


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("table", ["bronze", "files", "silver", "risk_scores"])
def test_a_lost_log_entry_stops_the_pass_and_upkeep_and_deletes_nothing(site, monkeypatch, table, loss):
    monkeypatch.setattr(housekeeping, "FILE_GRACE_SECONDS", 0)
    data = sorted(site.path.glob("lake/*/*.parquet"))
    loss(last_entry(site, table))
    for work in (site.book, site.book, site.publish, lambda: run(site, "status")):
        with pytest.raises(NovapayError, match=f"lake/{table} is damaged: .*entry"):
            work()
    assert sorted(site.path.glob("lake/*/*.parquet")) == data


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_rebuild_restores_what_silver_lost(site, loss):
    loss(last_entry(site, "silver"))
    assert [each.table for each in verify(site.home, plan())[1] if each.differing] == ["silver"]
    rebuild(site.home, plan())
    assert site.run(file_of("c"))["reconciliation"].passed
    assert site.sql(BOOKED) == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_step_whose_commit_was_lost_runs_again(site, loss):
    loss(last_entry(site, "commits"))
    site.run()
    assert site.sql(BOOKED) == [("a",), ("b",)]
    assert site.sql("select count(*) from risk_scores") == [(2,)]


def test_when_all_the_commits_of_a_pass_are_lost_its_batch_is_not_written_over(site):
    entries = sorted(site.path.glob("lake/commits/_delta_log/*.json"))
    for entry in entries[(kept := len(entries) // 2) :]:
        entry.unlink()
    for file in site.path.glob("lake/commits/_delta_log/*checkpoint*"):
        file.unlink()
    with pytest.raises(NovapayError, match=f"lake/commits is damaged: its log ends at entry {kept - 1}"):
        site.book(file_of("c"))
    rebuild(site.home, plan())
    site.run()
    assert site.sql(BOOKED) == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_data_file_that_was_filled_with_zeros_is_named(site, has_checkpoint):
    if has_checkpoint:
        DeltaTable(site.path / "lake/silver").create_checkpoint()
    for file in site.path.glob("lake/silver/*.parquet"):
        file.write_bytes(bytes(file.stat().st_size))
    with pytest.raises(NovapayError, match=r"lake/silver is damaged: .* has lost its content"):
        site.book({"transactions/again.csv": payments(payment("c"), payment("a"))})


@pytest.mark.parametrize("repair", [rebuild, verify])
@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_damaged_bronze_file_is_named_by_the_repairs_too(site, repair, has_checkpoint):
    if has_checkpoint:
        DeltaTable(site.path / "lake/bronze").create_checkpoint()
    file = min(site.path.glob("lake/bronze/*.parquet"))
    file.write_bytes(b"PAR1")
    with pytest.raises(NovapayError, match=f"lake/bronze is damaged: {file.name} has 4 bytes.* backup"):
        repair(site.home, plan())


def test_status_does_not_call_books_reconciled_that_do_not_add_up(site):
    # As in a lake of format 1, there is no record of which versions were committed.
    (site.path / "lake/_novapay/synced.json").unlink()
    LOSSES["removed with its checksum"](last_entry(site, "silver"))
    shutil.rmtree(site.path / "lake/_novapay/notes")
    printed = run(site, "status")
    assert "2 received ≠ 1 booked" in printed
    assert "FAIL  reconciliation: 2 records were received, and 1 have an outcome" in printed
