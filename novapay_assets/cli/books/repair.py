"""`novapay upgrade`, `novapay verify` and `novapay rebuild`."""

import sys
from dataclasses import asdict

import click

from novapay_assets.cli.options import format_option, home_option, open_home
from novapay_assets.cli.output import cell, print_rows, say, say_if_simulated, tell

_all_option = click.option(
    "--all", "everything", is_flag=True, help="Compute every batch under today's rules, sealed ones too."
)


@click.command()
@home_option
def upgrade() -> None:
    """Bring a lake that an earlier release wrote to today's format, and seal its batches.

    It makes no batch, and changes no result. If it is stopped, run it again. Earlier releases cannot open
    the lake afterwards, so back it up first.
    """
    home = open_home()
    from novapay_assets.lake.catalog import FORMAT
    from novapay_assets.migrations.upgrading import upgrade
    from novapay_assets.pipeline.steps import LAKE_SCHEMA

    if done := upgrade(home, LAKE_SCHEMA):
        say(f"The lake now has format {FORMAT}, and its results up to batch {done.sealed} are sealed.")
    else:
        say("There is nothing to upgrade.")


@click.command()
@_all_option
@format_option
@home_option
def verify(everything: bool, style: str) -> None:
    """Compare every table with what bronze gives. Exits 1 on a difference.

    Sealed batches, and those that it has verified before, are checked against their digests. It needs nothing
    from landing, changes no table, and can run beside a pass. It works in TMPDIR.
    """
    home = open_home()
    from novapay_assets.defs.graph import plan
    from novapay_assets.lake.store import Lake
    from novapay_assets.pipeline.verifying import verify

    batch, found = verify(home, plan(), everything=everything)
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
        if not everything and (sealed := Lake.for_reading(home).contents.sealed):
            say(f"The batches up to {sealed} are sealed, and were checked against their digests.")
    if differing:
        tell(f"`novapay rebuild{' --all' if everything else ''}` replaces the tables that differ.")
        sys.exit(1)


@click.command()
@click.option(
    "--change-closed",
    metavar="PERIOD",
    multiple=True,
    help="Let the total of this closed month move, as in 2026-03. Repeat it for each.",
)
@_all_option
@format_option
@home_option
def rebuild(change_closed: tuple[str, ...], everything: bool, style: str) -> None:
    """Make every derived table again from bronze. The marts are then published anew.

    It needs nothing from landing, and keeps sealed rows that are sound. If it is stopped, the lake stays
    usable: run it again. If a sealed batch or a closed month's total would change, it says so, changes
    nothing and exits 1.
    """
    home = open_home()
    from novapay_assets.books.periods.days import Days
    from novapay_assets.defs.graph import plan
    from novapay_assets.pipeline.deriving import DERIVED
    from novapay_assets.pipeline.rebuilding import rebuild

    for period in change_closed:
        # This refuses what is no month, before the long work.
        Days.of(period)
    batch = rebuild(home, plan(), change_closed, everything=everything)
    say_if_simulated(home, style)
    if style != "table":
        print_rows([{"table": table.name, "batch": batch} for table in DERIVED], style)
        return
    say(f"Rebuilt up to batch {batch}: {', '.join(table.name for table in DERIVED)}.")
    is_local = not home.settings.bigquery.project
    say("The marts were published anew." if is_local else "`novapay run` now fills BigQuery's marts anew.")
