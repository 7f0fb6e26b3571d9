"""A failed task attempt can leave a Parquet file beside those that Spark committed."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from pyspark.sql.connect.readwriter import DataFrameWriter

from novapay_assets.errors import NovapayError
from novapay_assets.lake.engine.scratch import committed_files
from novapay_assets.lake.storage.folders import LocalFolder
from novapay_assets_tests.site import payment, payments

MANIFEST = '{"added": ["good.parquet"], "removed": []}'


def output(tmp_path, files):
    folder = LocalFolder(str(tmp_path))
    for name in files:
        folder.write(f"_novapay/out/{name}", MANIFEST.encode() if "_committed_" in name else b"")
    return folder, "_novapay/out"


@pytest.mark.parametrize(
    ("files", "committed"),
    [
        pytest.param(
            ["good.parquet", "_SUCCESS", "_temporary/0/_temporary/attempt_1/late.parquet"],
            "good.parquet",
            id="on Apache Spark, an attempt that outlived its job",
        ),
        pytest.param(
            ["k=1/good.parquet", "k=1/_committed_7", "k=2/_started_7", "k=2/failed.parquet"],
            "k=1/good.parquet",
            id="on Databricks, a partition that only a failed attempt wrote",
        ),
    ],
)
def test_only_committed_files_count(tmp_path, files, committed):
    assert committed_files(*output(tmp_path, files)) == [f"_novapay/out/{committed}"]


@pytest.mark.parametrize("files", [["_started_7", "good.parquet"], ["_committed_7"]])
def test_a_write_that_lacks_its_manifest_or_a_file_stops_the_pass(tmp_path, files):
    with pytest.raises(NovapayError, match="incomplete"):
        committed_files(*output(tmp_path, files))


def test_a_pass_counts_each_row_once_though_every_write_leaves_a_failed_attempt(site, monkeypatch):
    """Sail writes the files. The test adds the markers and copies that Databricks' committer would leave."""
    write = DataFrameWriter.parquet

    def write_with_failed_attempts(writer, path, **options):
        write(writer, path, **options)
        for folder in {file.parent for file in Path(path).rglob("*.parquet")}:
            names = [file.name for file in folder.glob("*.parquet")]
            (folder / "_started_7").touch()
            (folder / "_committed_7").write_text(json.dumps({"added": names, "removed": []}))
            for name in names:
                shutil.copy(folder / name, folder / f"failed-{name}")

    monkeypatch.setattr(DataFrameWriter, "parquet", write_with_failed_attempts)
    site.run({"transactions/a.csv": payments(payment("a", "10"), payment("b", "5"))})
    assert site.sql("select transaction_id from risk_scores order by 1") == [("a",), ("b",)]
    assert site.sql("select count(*), sum(net_eur) from mart_transactions") == [(2, Decimal("15.00"))]
