"""`novapay report`: writes the HTML report."""

from pathlib import Path

import click

from novapay_assets.cli.options import home_option, open_lake, out_option
from novapay_assets.cli.output import echo, write_file

report_file_option = out_option(
    default="novapay-report.html", show_default=True, help="The HTML file to write."
)


@click.command()
@report_file_option
@click.option(
    "--period", metavar="YYYY-MM", help="Report on one month. A closed month is shown as of its close."
)
@home_option
def report(out: Path, period: str | None) -> None:
    """Write a one-page HTML report on problems, on where the money is, and on open fraud cases."""
    home, snapshot = open_lake()
    from novapay_assets.report.contents import read_contents
    from novapay_assets.report.page import render

    write_file(out, render(home, read_contents(home, snapshot, period)))
    echo(f"The report is in {out}")
