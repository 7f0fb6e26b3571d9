"""`novapay list`."""

import click

from novapay_assets.cli.options import (
    as_of_option,
    by_option,
    format_option,
    home_option,
    identifier,
    moment,
    open_lake,
    several,
    text,
)
from novapay_assets.cli.output import cell, print_arrow, say, say_if_simulated, tell

_entry = several(
    click.argument("name", type=text),
    click.argument("value", type=identifier),
    click.option("--reason", metavar="TEXT", help="Why."),
    by_option,
    home_option,
)


@click.group("list")
def lists() -> None:
    """Keep the lists that a policy asks with on_list('NAME', VALUE). Letter case does not count."""


@lists.command()
@_entry
@click.option("--expires", metavar="TIME", help="It counts only for transactions before this.")
def add(name: str, value: str, reason: str | None, by: str, expires: str | None) -> None:
    """Put a value on a list. A card's number is written as its token, which takes NOVAPAY_CARD_KEY.

    \b
    novapay list add blocked dev_81f2 --expires 2026-06-30 --reason "card testing"
    """
    home, snapshot = open_lake()
    from novapay_assets.risk.cases import list_changes

    until = moment(home, "--expires", expires) if expires else None
    path = list_changes.write_entry(home, name, value, by=by, reason=reason, expires_at=until)
    if name.lower() not in (asked := list_changes.asked_by_policy(home, snapshot)):
        tell(f"The policy asks no list {cell(name)}. It asks: {cell(sorted(asked)) or 'none'}.")
    say(f"Wrote {path}. It counts from the next pass.")


@lists.command()
@_entry
def remove(name: str, value: str, reason: str | None, by: str) -> None:
    """Take a value off a list."""
    home, snapshot = open_lake()
    from novapay_assets.risk.cases import list_changes

    path = list_changes.write_entry(home, name, value, by=by, reason=reason, removed=True)
    if not list_changes.has(home, snapshot, name, value):
        tell(f"As of the last pass, {cell(name)} lacks that value. `novapay list show` gives its entries.")
    say(f"Wrote {path}. It counts from the next pass.")


@lists.command()
@click.argument("name", type=text, required=False)
@as_of_option
@format_option
@home_option
def show(name: str | None, as_of: str | None, style: str) -> None:
    """Show the entries of a list, or of all."""
    home, snapshot = open_lake(as_of)
    from novapay_assets.risk.cases import list_changes

    say_if_simulated(home, style)
    print_arrow(list_changes.entries(snapshot, name).orderBy("list", "value").toArrow(), style)
