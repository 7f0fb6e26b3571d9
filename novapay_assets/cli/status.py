"""`novapay status`."""

import textwrap
from typing import TYPE_CHECKING

import click

from novapay_assets.cli.options import home_option, open_lake
from novapay_assets.cli.output import finding_lines, print_section, say, say_if_simulated
from novapay_assets.cli.risk.cases import print_queue

if TYPE_CHECKING:
    from novapay_assets.lake.findings import Finding

_WIDTH = 100
_CASES_SHOWN = 5


def _print_checks(findings: dict[str, "Finding"]) -> None:
    # The backlog's summary is worth a line even when all is well.
    quiet = [name for name, finding in findings.items() if finding.passed and name != "quarantine_age"]
    say("\nChecks")
    say(textwrap.fill(", ".join(quiet), _WIDTH, initial_indent="  ok    ", subsequent_indent=" " * 8))
    for name, finding in findings.items():
        if name not in quiet:
            say("\n".join(f"  {line}" for line in finding_lines(name, finding)))


@click.command()
@home_option
def status() -> None:
    """Show the books, the backlog, checks, open cases and latency."""
    home, snapshot = open_lake()
    from novapay_assets.books.fates import equation
    from novapay_assets.report.recent import latency_by_stage
    from novapay_assets.report.status import read_status

    found = read_status(home, snapshot)
    say_if_simulated(home)
    say(f"The lake is at batch {found.work.head}, and the marts at batch {found.work.published}.")
    if found.work.reason:
        say(f"A pass is due: {found.work.reason}.")
    say(f"\n{equation(found.received, found.fates)}")
    _print_checks(found.findings)
    say()
    print_queue(found.open_alerts, _CASES_SHOWN)
    print_section("Latency of recent files", latency_by_stage(found.recent_files))
