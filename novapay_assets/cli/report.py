"""`novapay report`."""

from pathlib import Path

import click

from novapay_assets.cli.options import home_option, open_lake, out_option
from novapay_assets.cli.output import say, write_file


@click.command()
@out_option(default="novapay-report.html", show_default=True, help="The file to write.")
@home_option
def report(out: Path) -> None:
    """Write a report as one HTML page. It has the books, the backlog, the alerts and the latency."""
    home, snapshot = open_lake()
    from novapay_assets.report.page import render

    write_file(out, render(home, snapshot))
    say(f"The report is in {out}")
