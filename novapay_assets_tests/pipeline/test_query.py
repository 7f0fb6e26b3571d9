"""`novapay query` runs read-only SQL on the lake's tables, and refuses everything else."""

import pytest

from novapay_assets.books.periods.as_of import snapshot_at
from novapay_assets.errors import UsageError
from novapay_assets.lake.clock import now
from novapay_assets_tests.site import payment, payments


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("delete from silver", "Only one SELECT"),
        ("select 1; drop table silver", "Only one SELECT"),
        ("with x as (select 1) insert into silver select * from x", "Only one SELECT"),
        ("insert overwrite directory 'out' using parquet select 1", "Only one SELECT|cannot be read"),
        ("select * from silvr", "Try: silver"),
        ("select amout from silver", "amout"),
        ("select (", "cannot be read"),
    ],
)
def test_a_wrong_query_is_explained(site, query, message):
    with pytest.raises(UsageError, match=message):
        site.sql(query)


def test_an_empty_home_has_empty_tables(site):
    query = "with silver as (select * from silver) select count(*) from silver, quarantine, mart_daily_totals"
    assert site.sql(query) == [(0,)]


def test_a_query_sees_only_complete_batches_now_or_as_of_an_earlier_time(site):
    count = "select (select count(*) from bronze), (select count(*) from silver)"
    site.book({"transactions/a.csv": payments(payment("a"))})
    between = now().isoformat()
    site.book({"transactions/b.csv": payments(payment("b"))}, assets=["bronze", "silver"])
    assert site.sql(count) == [(1, 1)]
    site.book()
    assert [site.sql(count, as_of) for as_of in (None, 1, between, "2020-01-01")] == [
        [(2, 2)],
        [(1, 1)],
        [(1, 1)],
        [(0, 0)],
    ]


@pytest.mark.parametrize(
    "query",
    [
        "select * from csv.`{file}`",
        "select * from identifier('csv.`{file}`')",
        "select * from IDENTIFIER /* a comment */ ('csv.`' || '{file}`')",
        "select (select max(_c0) from identifier('csv.`{file}`'))",
        "select * from silver, lateral (select * from csv.`{file}`)",
        "select * from (table csv.`{file}`)",
        "select 1 where 'a' in (table csv.`{file}`)",
        "select * from range((select count(*) from csv.`{file}`))",
        "with `csv.{file}` as (select 1) select * from csv.`{file}`",
        "with `{file}` as (select 1) select * from csv.`{file}`",
        "select 1 /* /* */ , '*/ , * from csv.`{file}` --'",
        "select 'a\\\\', * from csv.`{file}` --'",
        "select r'a\\', * from csv.`{file}` --'",
        "select 1 --\r, * from csv.`{file}`",
        "describe select * from csv.`{file}`",
        "describe query select * from csv.`{file}`",
        "select * from read_files('{file}')",
        "select * from system.session.options",
        "select reflect('java.lang.System', 'getenv', 'HOME')",
    ],
)
def test_a_query_reads_nothing_outside_the_lake(site, tmp_path, monkeypatch, query):
    (file := tmp_path / "outside.csv").write_text("secret\n")
    monkeypatch.setattr(type(snapshot_at(site.home).lake.spark), "sql", lambda *_: pytest.fail("it was run"))
    with pytest.raises(UsageError):
        site.sql(query.format(file=file))


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("select count(*) from range(3)", [(3,)]),
        ("select * from explode(array(1, 2))", [(1,), (2,)]),
        ("select * from values (1, 'identifier(') as t(a, b)", [(1, "identifier(")]),
        ("select count(*) from quarantine lateral view explode(open_rules) as code", [(0,)]),
        ("select count(s.amount) as identifier from `silver` s", [(0,)]),
    ],
)
def test_a_query_can_generate_rows_without_reading_a_table(site, query, rows):
    assert site.sql(query) == rows
