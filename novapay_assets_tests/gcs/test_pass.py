"""Runs whole passes with landing and the lake in a bucket."""

import random
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from novapay_assets.defs.single_pass import run_once
from novapay_assets.errors import UsageError
from novapay_assets.ingestion.reader import parsing, surveying
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.delta.upkeep import housekeeping, schedule
from novapay_assets.lake.engine import sessions
from novapay_assets.lake.failures import explain
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.storage.gcs.lease import LeaseLost
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import COMMITS, FILES
from novapay_assets.pipeline.steps import LAKE_SCHEMA
from novapay_assets.settings import Settings, parse_settings
from novapay_assets_tests.site import payment, payments


def ingested(cloud):
    rows = Lake.of(cloud.home).arrow(FILES, ["path", "status", "records", "batch"]).to_pylist()
    return sorted(tuple(row.values()) for row in rows)


def test_a_record_is_held_then_released_and_published(cloud):
    name = "transactions/café #1.csv"
    cloud.book({name: payments(payment("a"), payment("waits", "8.04", "MAD"))})
    findings = cloud.run({"fx/a.csv": "currency,rate_date,per_eur\nMAD,2025-03-14,8\n"})

    assert findings["reconciliation"].passed
    assert cloud.sql("select currency, net_eur from mart_daily_totals order by 1") == [
        ("EUR", Decimal("10.00")),
        ("MAD", Decimal("1.01")),
    ]
    created = cloud.bucket.get_blob(f"landing/{name}").time_created
    assert cloud.sql("select path, arrived_at from files where batch = 1") == [(name, created)]
    assert not list(cloud.bucket.list_blobs(prefix="lake/_novapay/scratch/"))
    assert not list((cloud.path).glob("lake/*"))


@pytest.mark.parametrize(("module", "moment"), [(surveying, "survey"), (parsing, "records")])
def test_only_the_new_content_counts_if_an_object_is_overwritten_during_a_pass(
    cloud, monkeypatch, module, moment
):
    read = getattr(module, moment)

    def overwrite_first(*arguments):
        cloud.land({"transactions/a.csv": payments(payment("x"), payment("y"))})
        monkeypatch.setattr(module, moment, read)
        return read(*arguments)

    monkeypatch.setattr(module, moment, overwrite_first)
    cloud.book({"transactions/a.csv": payments(payment("a"))}, assets=["bronze"])
    cloud.book(assets=["bronze"])
    stored = Lake.of(cloud.home).arrow(BRONZE, ["transaction"])["transaction"].to_pylist()
    assert sorted(each["transaction_id"] for each in stored) == ["x", "y"]


def test_a_remote_engine_reads_the_bucket_and_its_output_is_copied_within_the_bucket(
    cloud, emulator, monkeypatch
):
    monkeypatch.setattr(sessions, "_running", [replace(sessions.start(Settings()), is_local=False)])
    cloud.book({"transactions/a.csv": payments(payment("a")), "customers/a.csv": "customer_id\nc\n"})
    assert any("/rewriteTo/" in request for request in emulator.requests())
    assert cloud.sql("select count(*) from silver join risk_scores using (record_id), customer_scd2") == [
        (1,)
    ]
    assert not list(cloud.bucket.list_blobs(prefix="lake/_novapay/scratch/"))


def test_a_denied_read_fails_the_pass_and_refuses_no_file(cloud, emulator):
    cloud.land({"transactions/a.csv": payments(payment("a"))})
    emulator.set_rules(faults=[{"request": "GET /download/.*/landing/", "status": 403}])
    with pytest.raises(Exception, match="denied") as failure:
        cloud.book(assets=["bronze"])
    assert "a.csv: access was denied. This needs storage.objects.get" in explain(failure.value)
    emulator.set_rules()
    cloud.book(assets=["bronze"])
    assert ingested(cloud) == [("transactions/a.csv", "ingested", 1, 1)]


def test_a_pass_that_loses_its_lease_commits_nothing(cloud, monkeypatch):
    records = parsing.records

    def take_lease_then_read(*arguments):
        cloud.bucket.blob("lake/_novapay/writer.lock").upload_from_string(b"")
        return records(*arguments)

    monkeypatch.setattr(parsing, "records", take_lease_then_read)
    with pytest.raises(LeaseLost):
        cloud.book({"transactions/a.csv": payments(payment("a"))})
    assert cloud.sql("select count(*) from commits") == [(0,)]


def test_upkeep_compacts_and_removes_objects_and_keeps_the_rows(cloud, monkeypatch):
    for name in ("KEPT_VERSIONS", "LOG_GRACE_SECONDS", "FILE_GRACE_SECONDS"):
        monkeypatch.setattr(housekeeping, name, 0)
    lake = Lake.of(cloud.home)
    with lake.writing(LAKE_SCHEMA):
        for batch in range(1, 21):
            CommitLog(lake).commit("bronze", batch)
        for batch in (21, 22):
            schedule.maintain(
                lake.folder, batch, [schedule.UpkeepRule(COMMITS, "batch", every_batches=1)], lake.delta
            )
        schedule.maintain(lake.folder, 22, [schedule.UpkeepRule(COMMITS, "batch")], lake.delta)
    assert len(list(lake.folder.list("commits"))) < 20
    assert sorted(Lake.of(cloud.home).arrow(COMMITS)["batch"].to_pylist()) == list(range(1, 21))


def test_a_large_file_is_written_in_parts(bucket, emulator):
    noise = [random.Random(seed).randbytes(2**20) for seed in range(24)]
    url = f"gs://{bucket.name}/table"
    frame = sessions.start(Settings()).spark.createDataFrame(pa.table({"noise": noise}))
    frame.coalesce(1).write.parquet(f"{url}/")
    assert sum("partNumber=" in request for request in emulator.requests()) > 1
    folder = open_folder(url)
    (written,) = folder.list()
    assert sorted(pq.read_table(pa.BufferReader(folder.read_listed(written)))["noise"].to_pylist()) == sorted(
        noise
    )


@pytest.mark.parametrize(
    "place",
    [
        "gs://",
        "gs:///lake",
        "gs://Bucket/lake",
        "gs://bucket//lake",
        "gs://bucket/my lake",
        "gs://bucket/../lake",
    ],
)
def test_a_lake_that_the_clients_would_place_differently_is_refused(place):
    with pytest.raises(UsageError, match=r"lake: .*gs://"):
        parse_settings(f'lake = "{place}"')


def test_a_pass_that_fails_reconciliation_leaves_the_lease_free(cloud):
    cloud.book({"transactions/a.csv": payments(payment("a"))})
    DeltaTable(f"{cloud.home.lake}/silver").delete()
    cloud.land({"transactions/b.csv": payments(payment("b"))})
    assert not run_once(cloud.home).findings["reconciliation"].passed
    assert not cloud.bucket.get_blob("lake/_novapay/writer.lock").metadata.get("holder")
