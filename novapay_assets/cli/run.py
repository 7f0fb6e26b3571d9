"""`novapay run`."""

import sys
import time
from dataclasses import replace
from typing import Any

import click

from novapay_assets.cli.options import home_option, open_home
from novapay_assets.cli.output import echo, echo_err, echo_if_simulated, finding_lines
from novapay_assets.formatting import counted

# The figures to print, each with its singular and plural wording.
_WORDING = {
    "files_ingested": ("file ingested", "files ingested"),
    "files_duplicate": ("duplicate file", "duplicate files"),
    "files_refused": ("file refused", "files refused"),
    "records": ("record", "records"),
    "taken_back": ("earlier record retracted", "earlier records retracted"),
    "new_rows": ("new row", "new rows"),
    "entries": ("entry", "entries"),
    "held": ("held", "held"),
    "closed_at_once": ("closed without being held", "closed without being held"),
    "left": ("no longer held", "no longer held"),
    "scored": ("scored", "scored"),
    "alerts": ("alert", "alerts"),
    "reviews": ("review", "reviews"),
    "payouts": ("new or changed", "new or changed"),
}


def _print_figures(by_asset: dict[str, dict[str, Any]], seconds: float) -> None:
    for asset, figures in by_asset.items():
        if added := [counted(figures[name], *words) for name, words in _WORDING.items() if figures.get(name)]:
            echo(f"{asset:<14}{', '.join(added)}")
    if marts := by_asset.get("bigquery_marts"):
        news = "" if any(figures.get("batches") for figures in by_asset.values()) else "Nothing new. "
        echo(f"{news}The marts are at batch {marts['batch']}, after {seconds:.1f} s.")


@click.command()
@home_option
def run() -> None:
    """Take what has landed through to the marts, checks included.

    Records in quarantine are normal, and exit 0. A refused file, an invalid policy, a missing landing folder
    or a failed step exits 1.
    """
    from novapay_assets.notifications.hooks import notifying_failure

    with notifying_failure():
        home, started = open_home(), time.monotonic()
    from novapay_assets.defs.single_pass import run_once

    outcome = run_once(home)
    echo_if_simulated(home)
    _print_figures(outcome.figures, time.monotonic() - started)
    for name, finding in outcome.findings.items():
        # An event is printed only by the pass that finds it. `novapay status` shows it for a day.
        if not (finding.passed or finding.is_repeat):
            echo_err("\n".join(finding_lines(name, replace(finding, earlier=[]))))
    for error in outcome.errors:
        if all(error != finding.summary for finding in outcome.findings.values()):
            echo_err(f"Error: {error}")
    sys.exit(outcome.exit_code)
