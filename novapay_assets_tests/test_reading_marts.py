"""Runs the examples in docs/reading-the-marts.md, as printed, on a mart that was published twice.

The examples for Polars, dbt and DuckDB's delta extension are left out, because the development
dependencies do not include those programs.
"""

import re
import shlex
from decimal import Decimal
from pathlib import Path

import duckdb
from click.testing import CliRunner

from novapay_assets.cli.main import novapay
from novapay_assets_tests.site import payment, payments

PAGE = (Path(__file__).parents[1] / "docs/reading-the-marts.md").read_text("utf-8")


def example(heading, language):
    """Returns the one code block in this language under a heading of the page."""
    section = PAGE.split(f"# {heading}\n")[1].split("\n## ")[0]
    (block,) = re.findall(rf"(?ms)^```{language}\n(.*?)^```", section)
    return block


def test_the_examples_leave_out_the_replaced_rows_that_a_parquet_read_counts(site, monkeypatch, capsys):
    # Both payments are on the same day, so the second publication replaces that day's 100.10 with 150.35.
    for name, amount in (("a", "100.10"), ("b", "50.25")):
        site.book({f"transactions/{name}.csv": payments(payment(name, amount))})
        site.publish()
    monkeypatch.chdir(site.path)

    command = CliRunner().invoke(novapay, shlex.split(example("Reading the marts", "sh"))[1:])
    assert command.stdout.split()[-1] == "150.35", command.output

    for heading in ("DuckDB", "pandas"):
        capsys.readouterr()
        exec(example(heading, "python"), {})
        assert capsys.readouterr().out == "150.35\n", heading

    (plain_read,) = re.findall(r"`(read_parquet\(.*?\))`", PAGE)
    assert duckdb.sql(f"select sum(net_eur) from {plain_read}").fetchone() == (Decimal("250.45"),)
