"""A table can gain columns and nested fields, even between existing ones, and keep its old rows."""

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
    description = f"Of {len(fields)} fields."
    nested = (
        column("one", pa.struct(fields), description),
        column("many", pa.list_(pa.struct(fields)), description),
    )
    return Table("things", "Things.", (BATCH, *more, *nested))


OLD, NEW = table([A, C]), table([A, B, C], column("size", COUNT, "Its size."))
OLD_STRUCT, OLD_STRUCT_READ_BACK, NEW_STRUCT = (
    {"a": "a", "c": "c"},
    {"a": "a", "b": None, "c": "c"},
    {"a": "a", "b": "b", "c": "c"},
)
OLD_ROWS = [
    {"batch": 1, "size": None, "one": OLD_STRUCT_READ_BACK, "many": [OLD_STRUCT_READ_BACK]},
    {"batch": 2, "size": None, "one": None, "many": None},
]


@pytest.fixture
def lake(spark, tmp_path):
    lake = Lake(str(tmp_path), Settings(engine=os.environ.get("NOVAPAY_ENGINE", "embedded")))
    with lake.writing({"step": [OLD]}):
        lake.put(OLD, 1, [{"one": OLD_STRUCT, "many": [OLD_STRUCT]}])
        lake.put(OLD, 2, [{}])
    return lake


def assert_reads(lake, expected):
    assert collect(lake.read(NEW).orderBy("batch")) == expected
    assert lake.arrow(NEW).sort_by("batch").to_pylist() == expected


def test_columns_that_are_not_stored_read_as_null(lake):
    assert_reads(lake, OLD_ROWS)
    assert lake.arrow(NEW, ["size"]).to_pylist() == [{"size": None}] * 2
    assert lake.arrow(NEW, ["batch"], [("size", ">", 0)]).num_rows == 0


def test_old_and_new_rows_keep_their_values_when_their_files_are_merged(lake):
    row = {"size": 7, "one": NEW_STRUCT, "many": [NEW_STRUCT]}
    with lake.writing({"step": [NEW]}):
        lake.put(NEW, 3, [row])
        lake.put(NEW, 4, lake.frame(pa.Table.from_pylist([row], NEW.schema)))
        expected = [*OLD_ROWS, row | {"batch": 3}, row | {"batch": 4}]
        assert_reads(lake, expected)
        # Compaction by older code, which declares fewer columns, must not lose the new ones.
        compact(lake.delta(OLD), lake.folder, OLD, "batch")
        assert len(lake.delta(OLD).file_uris()) == 1
    assert_reads(lake, expected)
