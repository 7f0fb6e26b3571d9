"""`novapay verify` and `novapay rebuild`."""

import sys
from dataclasses import asdict

import click

from novapay_assets.cli.options import format_option, home_option, open_home
from novapay_assets.cli.output import cell, print_rows, say, say_if_simulated, tell


@click.command()
@format_option
@home_option
def verify(style: str) -> None:
    """Compare every table with what bronze gives. Exits 1 on a difference.

    It needs nothing from landing, changes nothing, and can run beside a pass. It works in TMPDIR.
    """
    home = open_home()
    from novapay_assets.defs.graph import plan
    from novapay_assets.pipeline.verifying import verify

    batch, found = verify(home, plan())
    say_if_simulated(home, style)
    differing = [each for each in found if each.differing]
    if style != "table":
        print_rows(map(asdict, found), style, ("table", "differing", "examples"))
    else:
        for each in differing:
            say(f"{each.table} differs in {each.differing:,} of its rows")
            say("\n".join(f"  {cell(example)}" for example in each.examples))
        same = ", ".join(each.table for each in found if not each.differing)
        say(f"Equal to what bronze gives, up to batch {batch}: {same}." if found else "The lake is empty.")
    if differing:
        tell("`novapay rebuild` replaces the tables that differ.")
        sys.exit(1)


@click.command()
@click.option(
    "--change-closed",
    metavar="PERIOD",
    multiple=True,
    help="Let the total of this closed month move, as in 2026-03. Repeat it for each.",
)
@format_option
@home_option
def rebuild(change_closed: tuple[str, ...], style: str) -> None:
    """Make every derived table again from bronze. The marts are then published anew.

    It needs nothing from landing. If it is stopped, the lake stays usable: run it again. If a closed month's
    total would move, it says by how much, changes nothing and exits 1.
    """
    home = open_home()
    from novapay_assets.books.days import Days
    from novapay_assets.defs.graph import plan
    from novapay_assets.pipeline.rebuilding import DERIVED, rebuild

    for period in change_closed:
        # This refuses what is no month, before the long work.
        Days.of(period)
    batch = rebuild(home, plan(), change_closed)
    say_if_simulated(home, style)
    if style != "table":
        print_rows([{"table": table.name, "batch": batch} for table in DERIVED], style)
        return
    say(f"Rebuilt up to batch {batch}: {', '.join(table.name for table in DERIVED)}.")
    is_local = not home.settings.bigquery.project
    say("The marts were published anew." if is_local else "`novapay run` now fills BigQuery's marts anew.")
