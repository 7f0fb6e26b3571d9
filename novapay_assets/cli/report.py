"""`novapay report`."""

from pathlib import Path

import click

from novapay_assets.cli.options import home_option, open_lake, out_option
from novapay_assets.cli.output import say, write_file

report_file_option = out_option(default="novapay-report.html", show_default=True, help="The report's file.")


@click.command()
@report_file_option
@click.option(
    "--period", metavar="YYYY-MM", help="One month. Once it is closed, as it was known at its close."
)
@home_option
def report(out: Path, period: str | None) -> None:
    """Write a report as one HTML page: is anything wrong, where is the money, who should be looked at?"""
    home, snapshot = open_lake()
    from novapay_assets.report.contents import read_contents
    from novapay_assets.report.page import render

    write_file(out, render(home, read_contents(home, snapshot, period)))
    say(f"The report is in {out}")
