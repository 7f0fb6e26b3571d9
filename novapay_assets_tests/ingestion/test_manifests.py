from novapay_assets.ingestion.landing import registry
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import FILES
from novapay_assets_tests.site import payment, payments

SETTINGS = '[feeds.acme]\ncontrol = { manifest = ".ctl", count = "n", total = "sum" }\n'


def land(site, files):
    """Ingests the files, and returns each new registry row's reason or record count, by file name."""
    before = CommitLog(Lake.of(site.home)).cursor("bronze")
    site.book({f"transactions/acme/{name}": text for name, text in files.items()}, assets=["bronze"])
    lake = Lake.of(site.home)
    assert not registry.FileRegistry(CommitLog(lake), site.home.settings).waiting(
        open_folder(site.home.landing)
    )
    rows = lake.arrow(FILES, filters=[("batch", ">", before)]).to_pylist()
    return {row["path"].rpartition("/")[2]: row["reason"] or row["records"] for row in rows}


def test_a_file_waits_for_a_manifest_that_agrees(site):
    site.configure(SETTINGS)
    assert land(site, {"a.csv": payments(payment("a"), payment("b"))}) == {}
    wrong = land(site, {"a.csv.ctl": "n=3\nsum=20"})
    assert wrong["a.csv"].startswith("its manifest states 3 records, and the file has 2")
    assert wrong["a.csv.ctl"] == 0
    assert land(site, {"a.csv.ctl": "n=2\nsum=20.00"}) == {"a.csv": 2, "a.csv.ctl": 0}


def test_a_lone_file_or_manifest_is_refused_after_a_wait_and_ingested_once_both_have_arrived(
    site, monkeypatch
):
    monkeypatch.setattr(registry, "PARTNER_WAIT_SECONDS", 0)
    site.configure(SETTINGS)
    halves = land(site, {"a.csv": payments(payment("a")), "b.csv.ctl": "n=1\nsum=7"})
    assert 'with ".ctl" added, has not arrived' in halves["a.csv"]
    assert "the manifest of a file that has not arrived" in halves["b.csv.ctl"]
    whole = land(site, {"a.csv.ctl": "n=1\nsum=10", "b.csv": payments(payment("b", "7"))})
    assert whole == {"a.csv": 1, "a.csv.ctl": 0, "b.csv": 1, "b.csv.ctl": 0}
