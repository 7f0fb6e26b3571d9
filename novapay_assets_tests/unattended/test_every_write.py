"""A pass is stopped dead before and after each of its writes, and the next must end as a clean one does.

The stop is a copy of the home at that instant, so no `finally` tidies up: it is what `kill -9` leaves.
Some of the files that had not been synced are then torn, as in a power cut.
"""

import shutil
import threading
from functools import wraps

from deltalake import DeltaTable
from pyspark.sql.connect.readwriter import DataFrameWriter as ConnectWriter
from pyspark.sql.readwriter import DataFrameWriter

from novapay_assets.lake import store
from novapay_assets.lake.clock import now
from novapay_assets.lake.delta.upkeep import housekeeping
from novapay_assets.lake.storage.folders import LocalFolder
from novapay_assets.marts import warehouse
from novapay_assets.pipeline.steps import LAKE_SCHEMA, TABLES
from novapay_assets_tests.site import Site
from novapay_assets_tests.unattended.contents import contents, differences, totals
from novapay_assets_tests.unattended.power_cut import Disk
from novapay_assets_tests.unattended.traffic import POLICY, Traffic, settings

WRITES = [
    *((writer, name) for writer in (ConnectWriter, DataFrameWriter) for name in ("save", "parquet")),
    *((DeltaTable, name) for name in ("create_write_transaction", "create_checkpoint")),
    *((module, "create_table") for module in (store, warehouse)),
    (warehouse, "write_deltalake"),
    *((LocalFolder, name) for name in ("write", "take")),
    (housekeeping, "delete"),
]


def stored_files(home):
    """Scratch space apart, which every step empties before it starts."""
    files = (file for part in ("lake", "warehouse") for file in (home / part).rglob("*") if file.is_file())
    return {
        (file, file.stat().st_mtime_ns)
        for file in files
        if not {"scratch"} & set(file.parts) and ".lock" not in file.name
    }


def stops_of(work, site, monkeypatch):
    """Does the work. Gives each write that changed the home, with a copy of the home after it."""
    stops, seen, disk = [], [stored_files(site.path)], Disk(site.path)
    # One write at a time, so that each has a before and an after.
    turn = threading.RLock()

    def watch(name, write):
        @wraps(write)
        def watched(*args, **keywords):
            with turn:
                # So the state before this write is the one after the last: no write went unseen.
                assert stored_files(site.path) == seen[-1], f"something unwatched wrote before {name}"
                write(*args, **keywords)
                if (files := stored_files(site.path)) != seen[-1]:
                    written = sorted(str(file.relative_to(site.path)) for file, _ in files ^ seen[-1])
                    seen.append(files)
                    copy = shutil.copytree(site.path, site.path.with_name(f"stop{len(stops)}"))
                    stops.append((" ".join(written), copy))
                    disk.tear(copy)

        return watched

    with monkeypatch.context() as patch, disk.watching(monkeypatch):
        for owner, name in WRITES:
            patch.setattr(owner, name, watch(name, getattr(owner, name)))
        work()
    assert stored_files(site.path) == seen[-1]
    assert disk.unsynced() == []
    return stops


def test_after_a_stop_at_any_write_the_next_pass_ends_as_a_clean_one(site, tmp_path, monkeypatch):
    # One landing for all the copies, so that the files keep their times.
    source, traffic = Site(tmp_path / "source"), Traffic(seed=1, size=4)
    site.configure(settings(source.path / "landing"), POLICY)
    monkeypatch.setattr(housekeeping, "FILE_GRACE_SECONDS", 0)
    source.land(traffic.wave())
    site.book()
    site.publish()
    source.land(traffic.wave())
    # Without its note, upkeep is due.
    (site.path / "lake/_novapay/notes/upkeep.json").unlink()
    started_at = now()
    monkeypatch.setattr("novapay_assets.ingestion.batch_config.now", lambda: started_at)

    def whole_pass(home=site):
        assert home.book(checks=["reconciliation"])["reconciliation"].passed
        home.publish()

    stops = stops_of(whole_pass, site, monkeypatch)
    clean = contents(site)
    assert totals(site) == traffic.totals()
    written = " ".join(write for write, _ in stops)
    assert [table for table, _ in clean if f"/{table}/" not in written] == []
    assert "merged" in written
    assert "checkpoint" in written

    for write, path in stops:
        whole_pass(stopped := Site(path))
        assert differences(contents(stopped), clean) == [], f"stopped after {write}"


def test_a_stop_while_the_lake_is_made_leaves_one_that_works(site, monkeypatch):
    def make(home=site):
        with store.Lake.of(home.home).writing(LAKE_SCHEMA):
            pass

    stops = stops_of(make, site, monkeypatch)
    assert len(stops) > 10
    for _, path in stops:
        make(Site(path))
        assert {log.parent.name for log in path.glob("lake/*/_delta_log")} == {t.name for t in TABLES}
    first = Site(stops[0][1])
    first.book(Traffic(seed=1, size=2).wave())
    assert first.sql("select count(*) from silver") == [(1,)]
