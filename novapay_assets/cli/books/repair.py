"""`novapay upgrade`, `novapay verify` and `novapay rebuild`: the commands that work on the whole lake."""

import sys
from dataclasses import asdict

import click

from novapay_assets.cli.options import format_option, home_option, open_home
from novapay_assets.cli.output import cell, echo, echo_err, echo_if_simulated, print_rows

_all_option = click.option(
    "--all", "everything", is_flag=True, help="Compute every batch under today's rules, sealed ones too."
)


@click.command()
@home_option
def upgrade() -> None:
    """Upgrade a lake from an earlier release, and seal its batches.

    The upgrade adds no batch and changes no result. If it is interrupted, run it again. Earlier releases
    cannot open the lake afterwards, so back the lake up first.
    """
    home = open_home()
    from novapay_assets.lake.catalog import FORMAT
    from novapay_assets.migrations.upgrading import upgrade
    from novapay_assets.pipeline.steps import LAKE_SCHEMA

    if done := upgrade(home, LAKE_SCHEMA):
        echo(f"The lake now has format {FORMAT}, and its results up to batch {done.sealed} are sealed.")
    else:
        echo("There is nothing to upgrade.")


@click.command()
@_all_option
@format_option
@home_option
def verify(everything: bool, style: str) -> None:
    """Recompute every table from bronze, and compare. Exits 1 on a difference.

    Sealed batches, and batches that were verified before, are checked against their digests instead. The
    command needs nothing from landing, changes no table, and can run during a pass. It writes its temporary
    files to TMPDIR.
    """
    home = open_home()
    from novapay_assets.defs.graph import plan
    from novapay_assets.lake.store import Lake
    from novapay_assets.pipeline.verifying import verify

    batch, found = verify(home, plan(), everything=everything)
    echo_if_simulated(home, style)
    differing = [each for each in found if each.differing]
    if style != "table":
        print_rows(map(asdict, found), style, ("table", "differing", "examples"))
    else:
        for each in differing:
            echo(f"{each.table} differs in {each.differing:,} of its rows")
            echo("\n".join(f"  {cell(example)}" for example in each.examples))
        same = ", ".join(each.table for each in found if not each.differing)
        echo(f"Equal to what bronze gives, up to batch {batch}: {same}." if found else "The lake is empty.")
        if not everything and (sealed := Lake.for_reading(home).contents.sealed):
            echo(f"The batches up to {sealed} are sealed, and were checked against their digests.")
    if differing:
        echo_err(f"`novapay rebuild{' --all' if everything else ''}` replaces the tables that differ.")
        sys.exit(1)


@click.command()
@click.option(
    "--change-closed",
    metavar="PERIOD",
    multiple=True,
    help="Allow the total of this closed month, such as 2026-03, to change. May be repeated.",
)
@_all_option
@format_option
@home_option
def rebuild(change_closed: tuple[str, ...], everything: bool, style: str) -> None:
    """Recompute every derived table from bronze. The marts are then published again.

    The command needs nothing from landing, and keeps the sealed rows that match their digests. If it is
    interrupted, the lake stays usable: run it again. If a sealed batch or a closed month's total would
    change, the command says so, changes nothing and exits 1.
    """
    home = open_home()
    from novapay_assets.books.periods.days import Days
    from novapay_assets.defs.graph import plan
    from novapay_assets.pipeline.deriving import DERIVED
    from novapay_assets.pipeline.rebuilding import rebuild

    for period in change_closed:
        # Rejects a mistyped period before the long work starts.
        Days.of(period)
    batch = rebuild(home, plan(), change_closed, everything=everything)
    echo_if_simulated(home, style)
    if style != "table":
        print_rows([{"table": table.name, "batch": batch} for table in DERIVED], style)
        return
    echo(f"Rebuilt up to batch {batch}: {', '.join(table.name for table in DERIVED)}.")
    is_local = not home.settings.bigquery.project
    echo(
        "The marts were published again." if is_local else "`novapay run` now refills the marts in BigQuery."
    )
