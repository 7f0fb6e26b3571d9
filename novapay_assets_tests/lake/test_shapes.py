"""A table that gains columns and fields, some of them between the older ones."""

import os

import pyarrow as pa
import pytest

from novapay_assets.lake.delta.upkeep.compaction import compact
from novapay_assets.lake.engine.frames import collect
from novapay_assets.lake.schema import BATCH, COUNT, TEXT, Table, column
from novapay_assets.lake.store import Lake
from novapay_assets.settings import Settings

A, B, C = (column(name, TEXT, name) for name in "abc")


def table(fields, *more):
    told = f"Of {len(fields)} fields."
    nested = (column("one", pa.struct(fields), told), column("many", pa.list_(pa.struct(fields)), told))
    return Table("things", "Things.", (BATCH, *more, *nested))


OLD, NEW = table([A, C]), table([A, B, C], column("size", COUNT, "Its size."))
THEN, PADDED, NOW = {"a": "a", "c": "c"}, {"a": "a", "b": None, "c": "c"}, {"a": "a", "b": "b", "c": "c"}
OLDER = [
    {"batch": 1, "size": None, "one": PADDED, "many": [PADDED]},
    {"batch": 2, "size": None, "one": None, "many": None},
]


@pytest.fixture
def lake(spark, tmp_path):
    lake = Lake(str(tmp_path), Settings(engine=os.environ.get("NOVAPAY_ENGINE", "embedded")))
    with lake.writing({"step": [OLD]}):
        lake.put(OLD, 1, [{"one": THEN, "many": [THEN]}])
        lake.put(OLD, 2, [{}])
    return lake


def assert_reads(lake, expected):
    assert collect(lake.read(NEW).orderBy("batch")) == expected
    assert lake.arrow(NEW).sort_by("batch").to_pylist() == expected


def test_what_a_table_lacks_reads_as_null(lake):
    assert_reads(lake, OLDER)
    assert lake.arrow(NEW, ["size"]).to_pylist() == [{"size": None}] * 2
    assert lake.arrow(NEW, ["batch"], [("size", ">", 0)]).num_rows == 0


def test_old_and_new_rows_keep_their_values_when_their_files_are_merged(lake):
    row = {"size": 7, "one": NOW, "many": [NOW]}
    with lake.writing({"step": [NEW]}):
        lake.put(NEW, 3, [row])
        lake.put(NEW, 4, lake.frame(pa.Table.from_pylist([row], NEW.schema)))
        expected = [*OLDER, row | {"batch": 3}, row | {"batch": 4}]
        assert_reads(lake, expected)
        # Code that knows fewer columns loses none.
        compact(lake.delta(OLD), lake.folder, OLD, "batch")
        assert len(lake.delta(OLD).file_uris()) == 1
    assert_reads(lake, expected)
