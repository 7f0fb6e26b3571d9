"""`novapay close`."""

from typing import Any

import click

from novapay_assets.cli.books.deciding import decide, deciding
from novapay_assets.cli.options import open_lake
from novapay_assets.cli.output import tell


@click.command()
@click.argument("period")
@click.option("--early", is_flag=True, help="Close a month before its last day.")
@deciding
def close(period: str, early: bool, **how: Any) -> None:
    """Fix a month's figures, for good. `--as-of PERIOD` then always gives them.

    It shows the total that you sign. What lands after the command is booked as late, and reported. If files
    that were already waiting move that total, the close does not apply.

    \b
    novapay close 2026-03 --reason "month-end"
    """
    home, known = open_lake()
    from novapay_assets.steps.work import waiting_files
    from novapay_assets.tools.books import drafts

    waiting = waiting_files(home, known.journal)
    decide(home, known, drafts.close(home, known, period, early=early), **how)
    if waiting or known.batch < known.journal.cursor("bronze"):
        tell("Earlier files are not booked yet. If they move this total, the close does not apply.")
