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
    home, snapshot = open_lake()
    from novapay_assets.books.deciding import drafts
    from novapay_assets.pipeline.work import waiting_files

    waiting = waiting_files(home, snapshot.commit_log)
    decide(home, snapshot, drafts.close(home, snapshot, period, early=early), **how)
    if waiting or snapshot.batch < snapshot.commit_log.cursor("bronze"):
        tell("Earlier files are not booked yet. If they move this total, the close does not apply.")
