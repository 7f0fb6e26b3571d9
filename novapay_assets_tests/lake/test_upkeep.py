"""Upkeep keeps a table's files and log small, changes no row, and is safe beside readers and writers."""

import json
import os
import threading
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from hypothesis import given, settings
from hypothesis import strategies as st

from novapay_assets.lake.delta.upkeep import compaction, housekeeping
from novapay_assets.lake.delta.upkeep.schedule import UpkeepRule, maintain
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import COMMITS
from novapay_assets.reference.tables import LABELS, MERCHANTS

MB = 2**20


def simulate_appends(sizes):
    """Appends files of these sizes, merging after each. Returns the files left and the bytes rewritten."""
    files, rewritten = [], 0
    for number, size in enumerate(sizes):
        files.append({"size_bytes": size, "batches": [number]})
        for run in list(compaction.merges(files)):
            assert all(file["size_bytes"] < compaction.LARGE_BYTES for file in run)
            total, at = sum(file["size_bytes"] for file in run), files.index(run[0])
            files[at : at + len(run)] = [
                {"size_bytes": total, "batches": [n for file in run for n in file["batches"]]}
            ]
            rewritten += total
    return files, rewritten


@pytest.mark.parametrize(
    ("size", "batches", "most_files", "most_rewrites"),
    [
        pytest.param(20_000, 2000, 20, 7, id="a file of 200 records, 2,000 times"),
        pytest.param(3 * MB, 365, 100, 1, id="a day at a time, for a year"),
        pytest.param(30 * MB, 50, 50, 0, id="a backfill is never rewritten"),
    ],
)
def test_compaction_limits_both_the_file_count_and_the_bytes_rewritten(
    size, batches, most_files, most_rewrites
):
    files, rewritten = simulate_appends([size] * batches)
    assert len(files) <= most_files
    assert rewritten <= most_rewrites * size * batches


@settings(max_examples=50)
@given(st.lists(st.sampled_from([900, 20_000, 300_000, 2 * MB, 7 * MB, 40 * MB]), max_size=80))
def test_merged_files_stay_in_the_order_of_their_batches(sizes):
    files, _ = simulate_appends(sizes)
    assert [number for file in files for number in file["batches"]] == list(range(len(sizes)))


@pytest.fixture
def lake(site, monkeypatch):
    monkeypatch.setattr(housekeeping, "LOG_GRACE_SECONDS", 0)
    monkeypatch.setattr(housekeeping, "KEPT_VERSIONS", 5)
    lake = Lake.of(site.home)
    with lake.writing({"step": [COMMITS, LABELS, MERCHANTS]}):
        yield lake


def write_label(lake, batch):
    lake.put(LABELS, batch, [{"transaction_id": f"t{batch:03}", "position": batch, "is_fraud": True}])


def maintain_labels(lake, batch):
    maintain(lake.folder, batch, [UpkeepRule(LABELS, "batch", below=batch, every_batches=3)], lake.delta)


def test_an_aged_table_has_few_files_a_short_log_and_the_same_rows(lake):
    reader = Lake(lake.url, lake._settings)
    assert reader.arrow(LABELS).num_rows == 0
    for batch in range(1, 31):
        write_label(lake, batch)
        before = lake.delta(LABELS).version()
        maintain_labels(lake, batch)
        assert not lake.written_by_others(LABELS, before)

    files = pa.table(DeltaTable(lake.location(LABELS)).get_add_actions(flatten=True)).sort_by("min.batch")
    spans = list(zip(files["min.batch"].to_pylist(), files["max.batch"].to_pylist(), strict=True))
    assert len(spans) <= 5
    assert spans[-1] == (30, 30)
    assert all(left[1] + 1 == right[0] for left, right in pairwise(spans))
    assert files["min.transaction_id"][0].as_py() == "t001"
    log = sorted(Path(lake.location(LABELS), "_delta_log").glob("*.json"))
    assert len(log) <= 10
    # A stream that follows the table must not see merged rows again.
    actions = [json.loads(line) for entry in log for line in entry.read_text().splitlines()]
    assert {each["remove"]["dataChange"] for each in actions if "remove" in each} == {False}
    # This reader last saw a version that has since been deleted from the log.
    assert sorted(reader.arrow(LABELS)["batch"].to_pylist()) == list(range(1, 31))
    assert reader.arrow(LABELS, ["transaction_id"], [("batch", "=", 7)]).to_pylist() == [
        {"transaction_id": "t007"}
    ]


def test_unused_files_are_deleted_only_after_the_grace_period(lake, monkeypatch):
    clock = [datetime.now(UTC).timestamp()]
    monkeypatch.setattr(
        "novapay_assets.lake.delta.upkeep.schedule.time", type("Clock", (), {"time": lambda: clock[0]})
    )
    for batch in range(1, 7):
        write_label(lake, batch)
    reading = DeltaTable(lake.location(LABELS))
    left_by_kills = [
        "labels/part-0-orphan.parquet",
        "labels/part-1.parquet#1",
        "labels/_delta_log/_commit_1.json.tmp",
        "_novapay/notes/audit.json.1f.tmp",
        "_novapay/scratch/verify/1f/part.parquet",
    ]
    for key in [*left_by_kills, "labels/README.txt"]:
        lake.folder.write(key, b"x")

    for hours in (0, 1, 0.5):
        clock[0] += hours * 3600
        maintain_labels(lake, 6)
    assert len(lake.delta(LABELS).file_uris()) == 2
    assert reading.to_pyarrow_table(engine="datafusion").num_rows == 6
    assert lake.folder.stat(left_by_kills[-1])

    clock[0] += 48 * 3600
    maintain_labels(lake, 6)
    assert [key for key in left_by_kills if lake.folder.stat(key)] == []
    kept = {os.fspath(path) for path in Path(lake.location(LABELS)).glob("*.*")}
    assert kept == {*lake.delta(LABELS).file_uris(), f"{lake.location(LABELS)}/README.txt"}
    assert lake.arrow(LABELS).num_rows == 6


def test_the_publisher_can_commit_while_commits_is_compacted(lake):
    def commit(through, step, batch):
        through.add_commits([{"step": step, "batch": batch}])

    def publish():
        publisher = Lake(lake.url, lake._settings)
        for batch in range(1, 21):
            commit(publisher, "bigquery_marts", batch)

    thread = threading.Thread(target=publish)
    thread.start()
    for batch in range(1, 21):
        commit(lake, "bronze", batch)
        compaction.compact(lake.delta(COMMITS), lake.folder, COMMITS, "batch")
    thread.join()
    rows = sorted((row["step"], row["batch"]) for row in lake.arrow(COMMITS).to_pylist())
    assert rows == [(step, batch) for step in ("bigquery_marts", "bronze") for batch in range(1, 21)]


def test_a_time_past_2262_that_spark_stored_as_int96_is_merged_unchanged(lake):
    far = datetime(9999, 12, 31, 23, 59, 59, 999_999, tzinfo=UTC)
    for batch in range(1, 5):
        lake.put(LABELS, batch, [{"position": batch, "labelled_at": far}])
    for file in lake.delta(LABELS).file_uris():
        pq.write_table(pq.read_table(file), file, use_deprecated_int96_timestamps=True, store_schema=False)
    compaction.compact(lake.delta(LABELS), lake.folder, LABELS, "batch")
    assert len(lake.delta(LABELS).file_uris()) == 1
    assert lake.arrow(LABELS)["labelled_at"].to_pylist() == [far] * 4


def test_a_failure_in_one_table_does_not_stop_the_upkeep_of_others(lake, caplog):
    for batch in range(1, 7):
        write_label(lake, batch)
        lake.put(MERCHANTS, batch, [{"position": batch}])
    Path(lake.delta(MERCHANTS).file_uris()[0]).write_bytes(b"no Parquet")
    maintain(lake.folder, 6, [UpkeepRule(MERCHANTS, "batch"), UpkeepRule(LABELS, "batch")], lake.delta)
    assert [len(lake.delta(table).file_uris()) for table in (MERCHANTS, LABELS)] == [6, 1]
    assert "The upkeep of merchants failed" in caplog.text


def test_a_merge_by_a_writer_with_a_stale_log_duplicates_no_row(lake):
    for batch in range(1, 5):
        write_label(lake, batch)
    frozen = DeltaTable(lake.location(LABELS))
    for delta in (lake.delta(LABELS), frozen):
        compaction.compact(delta, lake.folder, LABELS, "batch")
    assert (frozen.count(), len(frozen.file_uris())) == (4, 1)


def test_a_reader_does_not_mistake_a_later_pass_for_another_program(lake):
    reader = Lake(lake.url, lake._settings)
    reader.catch_up()
    reader.assert_intact()
    write_label(lake, 1)
    assert not reader.written_by_others(LABELS, lake.delta(LABELS).version())
