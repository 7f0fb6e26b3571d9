"""`novapay close`."""

from typing import Any

import click

from novapay_assets.cli.books.deciding import decide, deciding
from novapay_assets.cli.options import open_lake


@click.command()
@click.argument("period")
@click.option("--early", is_flag=True, help="Close a month before its last day.")
@deciding
def close(period: str, early: bool, **how: Any) -> None:
    """Fix a month's figures, for good. `--as-of PERIOD` then always gives them.

    The close is the batch that takes this decision. A later entry for the month is booked, and reported.

    \b
    novapay close 2026-03 --reason "month-end"
    """
    home, known = open_lake()
    from novapay_assets.tools.books import drafts

    decide(home, known, drafts.close(home, period, early=early), **how)
