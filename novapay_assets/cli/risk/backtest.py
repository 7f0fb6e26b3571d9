"""`novapay backtest`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from novapay_assets.cli.options import format_option, home_option, open_lake
from novapay_assets.cli.output import print_rows, print_section, remark, say_if_simulated
from novapay_assets.cli.risk.past import days_between, days_options, label_days_option, on_unlabelled
from novapay_assets.words import counted

if TYPE_CHECKING:
    from novapay_assets.risk.tuning.backtest import Backtest

_TITLES = {
    "summary": "Alerts",
    "thresholds": "The candidate, by threshold",
    "signals": "The candidate, by signal",
    "days": "Load by day",
    "changes": "The largest alerts gained and lost",
}


def _print_scope(found: "Backtest", style: str) -> None:
    tried = found.everything
    remark(
        f"{tried.days[0]} to {tried.days[-1]}: {counted(tried.count(), 'transaction')}, "
        f"{counted(tried.count(True), 'fraud')} worth {tried.fraud_eur:,} euros, "
        f"{tried.count(None):,} too recent for a label.",
        style,
    )
    remark(on_unlabelled(found.settled_until), style)
    if found.settled_until and tried.count(None):
        remark("Recent days flatter precision, as labels of fraud come first. --to leaves them out.", style)
    if (precision := tried.average_precision()) is not None:
        remark(f"The candidate's average precision is {precision}.", style)


@click.command()
@click.argument("file", metavar="POLICY", type=click.Path(path_type=Path))
@days_options
@label_days_option
@click.option(
    "--table",
    type=click.Choice(list(_TITLES)),
    help="Print this table alone.  [default: all; as JSON or CSV, summary]",
)
@format_option
@home_option
def backtest(
    file: Path, first: date | None, last: date | None, label_days: int | None, table: str | None, style: str
) -> None:
    """Try a policy on the past, against the one in force. Nothing is written.

    Both see the inputs that each score had at the time, and are judged by the labels known now.
    """
    home, snapshot = open_lake()
    from novapay_assets.risk.policy import read_policy
    from novapay_assets.risk.tuning.backtest import backtest

    candidate = read_policy(file)
    found = backtest(snapshot, candidate, days_between(first, last), label_days)
    say_if_simulated(home, style)
    remark(f"{file} ({candidate.version}) against the policy in force ({found.in_force.version})", style)
    _print_scope(found, style)
    if style == "table":
        for name in [table] if table else _TITLES:
            print_section(_TITLES[name], found.tables[name])
    else:
        print_rows(found.tables[table or "summary"], style)
