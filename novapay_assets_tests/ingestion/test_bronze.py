import os
import shutil
from datetime import date

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from novapay_assets.errors import UsageError
from novapay_assets.ingestion import bronze
from novapay_assets.ingestion.landing import batching
from novapay_assets.ingestion.reader import reading
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import BATCHES, FILES
from novapay_assets.risk import risk_scores
from novapay_assets_tests.site import HEADER, payment, payments

A, B = payments(payment("a")), payments(payment("b"))


def ingest(site, files=None):
    """Runs only the bronze step."""
    site.book(files, assets=["bronze"])


def registry(site):
    """Returns the batch, path, status and records of each row of `files`."""
    rows = Lake.of(site.home).arrow(FILES, ["batch", "path", "status", "records"]).to_pylist()
    return sorted((row["batch"], row["path"], row["status"], row["records"]) for row in rows)


def test_a_file_is_recognised_by_its_content(site):
    ingest(site, {"transactions/day.csv": A})
    ingest(site, {"transactions/copy.csv": A, "transactions/day.csv": B, "transactions/acme/day.csv": A})
    assert registry(site) == [
        (1, "transactions/day.csv", "ingested", 1),
        (2, "transactions/acme/day.csv", "refused", 0),
        (2, "transactions/copy.csv", "duplicate", 0),
        (2, "transactions/day.csv", "ingested", 1),
    ]


def test_a_pass_with_nothing_new_makes_no_batch(site):
    ingest(site)
    ingest(site, {"transactions/a.csv": A})
    ingest(site, {"transactions/a.csv": A, "transactions/b.csv.part": B})
    shutil.rmtree(site.path / "landing")
    ingest(site)
    assert Lake.of(site.home).arrow(BATCHES, ["batch"]).to_pylist() == [{"batch": 1}]


def test_a_snapshot_that_restores_older_values_is_not_a_duplicate(site):
    for name, level in (("a", "low"), ("b", "high"), ("c", "low"), ("d", "low")):
        ingest(site, {f"customers/{name}.csv": f"customer_id,risk_level\nc1,{level}\n"})
    site.book()
    assert [row[2] for row in registry(site)] == ["ingested", "ingested", "ingested", "duplicate"]
    assert site.sql("select risk_level from customer_scd2 order by valid_from") == [
        ("low",),
        ("high",),
        ("low",),
    ]
    assert site.sql("select count(distinct record_id) from bronze") == [(3,)]


def test_a_snapshot_that_is_written_again_at_its_path_changes_nothing(site):
    old, new = (
        {f"merchants/{name}.csv": f"merchant_id,merchant_name\nm,{name}\n"} for name in ("old", "new")
    )
    names = []
    for files in (old, new, old | new, old):
        site.book(files)
        names += site.sql("select merchant_name, batch from merchants")
    assert names == [("old", 1), ("new", 2), ("new", 2), ("new", 2)]


def test_unusable_files_are_refused_and_the_others_are_ingested(site):
    landing = site.path / "landing"
    (landing / "transactions/gone.csv").symlink_to("nowhere")
    os.mkfifo(landing / "transactions/pipe.csv")
    (landing / "transactions/loop").symlink_to(landing / "transactions")
    odd_name = os.fsdecode(b"transactions/caf\xe9.csv")
    findings = site.book(
        {"stray.csv": A, "transactions/notes.csv": "name\nx\n", odd_name: B}, checks=["refused_files"]
    )
    assert [row[1:3] for row in registry(site)] == [
        ("stray.csv", "refused"),
        ("transactions/caf\\xe9.csv", "ingested"),
        ("transactions/gone.csv", "refused"),
        ("transactions/notes.csv", "refused"),
        ("transactions/pipe.csv", "refused"),
    ]
    assert findings["refused_files"].figures == {"refused_files": 4}


def test_a_refused_file_is_tried_again_when_the_settings_change(site):
    ingest(site, {"transactions/a.csv": A.replace("transaction_id", "Ref")})
    assert not site.book(checks=["refused_files"])["refused_files"].passed
    site.configure('[feeds.default]\ncolumns = { transaction_id = "Ref" }')
    assert site.book(checks=["refused_files"])["refused_files"].passed
    assert [row[::2] for row in registry(site)] == [(1, "refused"), (2, "ingested")]


def test_a_backlog_is_divided_into_batches_with_reference_files_first(site, monkeypatch):
    monkeypatch.setattr(batching, "MAX_BATCH_RECORDS", 2)
    files = {f"transactions/{n}.csv": payments(payment(n, currency="USD")) for n in "abc"}
    site.book(files | {"fx/z.csv": "currency,rate_date,rate\nUSD,2025-03-14,0.5\n"})
    site.publish()
    assert site.sql("select batch, transaction_id from silver order by 2") == [(1, "a"), (2, "b"), (2, "c")]
    assert site.sql("select transactions, net_eur from mart_daily_totals") == [(3, 15)]


def test_the_feeds_of_a_backlog_are_interleaved_for_scoring(site, monkeypatch):
    monkeypatch.setattr(batching, "MAX_BATCH_RECORDS", 2)
    site.book(
        {
            f"transactions/{feed}/{day}.csv": payments(
                payment(f"{feed}{day}", at=f"2025-03-0{day}T{hour}:00:00Z", customer="c")
            )
            for feed, hour in (("a", 10), ("b", 11))
            for day in (1, 2, 3)
        }
    )
    counts = site.sql("select batch, inputs.customer_count_30d from risk_scores order by as_at")
    assert counts == [(1, 0), (1, 1), (2, 2), (2, 3), (3, 4), (3, 5)]


def test_a_future_dated_record_does_not_share_a_data_file_with_old_scores(site, monkeypatch):
    monkeypatch.setattr(risk_scores, "FEWEST_IN_BUCKET", 2)
    old = (payment(f"old{n}", customer="c") for n in range(4))
    site.book(
        {"transactions/a.csv": payments(*old, payment("stray", at="2099-01-01T00:00:00Z", customer="c"))}
    )
    files = pa.table(DeltaTable(site.path / "lake/risk_scores").get_add_actions(flatten=True)).to_pylist()
    recent = [file for file in files if file["num_records"] and file["max.business_date"] > date(2025, 3, 14)]
    assert sum(file["num_records"] for file in recent) == 1
    counts = site.sql("select inputs.customer_count_30d from risk_scores order by transaction_id")
    assert counts == [(0,), (1,), (2,), (3,), (0,)]


def test_records_come_only_from_the_bytes_that_were_hashed(site, monkeypatch):
    survey = bronze.surveying.survey

    def overwritten_after(*args):
        found = survey(*args)
        site.land({"transactions/a.csv": payments(payment("other"))})
        return found

    with monkeypatch.context() as patch:
        patch.setattr(bronze.surveying, "survey", overwritten_after)
        site.book({"transactions/a.csv": A, "transactions/b.csv": B, "transactions/copy-of-a.csv": A})
    assert site.sql("select transaction_id, _file from silver order by 1") == [
        ("a", "transactions/copy-of-a.csv"),
        ("b", "transactions/b.csv"),
    ]
    site.book()
    assert site.sql("select transaction_id from silver where batch = 2") == [("other",)]


def test_the_first_batch_fixes_the_time_zone(site):
    ingest(site, {"transactions/a.csv": A})
    site.configure('timezone = "UTC"')
    with pytest.raises(UsageError, match='fixed it at "Europe/Paris"'):
        site.book()


@pytest.mark.parametrize(
    ("error", "cause"),
    [(pa.ArrowCapacityError("too long"), "ArrowCapacityError"), (MemoryError(), "more memory than there is")],
)
@pytest.mark.parametrize("folder", ["transactions", "decisions"])
def test_a_file_that_fails_only_when_parsed_is_refused_without_the_others(
    site, monkeypatch, folder, error, cause
):
    as_map = reading.as_map

    def failing(columns, *args, **keywords):
        if "poison" in columns:
            raise error
        return as_map(columns, *args, **keywords)

    # The embedded engine's Python runs in this process.
    monkeypatch.setattr(reading, "as_map", failing)
    poisoned = f"{HEADER},action,decided_by,reason,poison\n{payment('p')},fix,ana,why,1\n"
    files = {"transactions/a.csv": A, f"{folder}/p.csv": poisoned, "transactions/z/b.csv": B}
    findings = site.book(files, checks=["refused_files"])
    assert site.sql("select transaction_id from silver order by 1") == [("a",), ("b",)]
    (refusal,) = findings["refused_files"].offenders
    assert refusal.startswith(f"{folder}/p.csv: ")
    assert cause in refusal


def test_a_long_name_is_kept_whole_and_printed_short(site):
    name = "n" * 500
    findings = site.book(
        {"transactions/a.csv": f"{HEADER},{name}\n{payment('a')},1\n"}, checks=["new_fields"]
    )
    assert findings["new_fields"].offenders == [f"feed default: {name[:59]}… (from transactions/a.csv)"]
    assert site.sql("select extra from silver") == [({name: "1"},)]
