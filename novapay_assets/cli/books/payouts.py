"""`novapay payouts` lists the payouts that have no bank line yet, and `novapay match` gives one a line."""

from typing import Any

import click

from novapay_assets.cli.books.deciding import decide, deciding
from novapay_assets.cli.options import (
    as_of_option,
    feed_option,
    format_option,
    home_option,
    identifier,
    open_lake,
)
from novapay_assets.cli.output import cell, echo, echo_if_simulated, print_rows
from novapay_assets.formatting import counted, shortened

_SHOWN = 50


def _print_payouts(found: list[dict[str, Any]]) -> None:
    echo(f"{counted(len(found), 'open payout')}, for {sum(row['amount_eur'] for row in found):,.2f} EUR.")
    for row in found[:_SHOWN]:
        off = f"; {cell(row['unexplained'])} of it is unexplained" if row["unexplained"] else ""
        echo(
            f'\n{row["business_date"]}  {cell(row["feed"])}  "{cell(row["payout_id"])}"  '
            f"{cell(row['amount'])} {row['currency']}  {row['status']}{off}"
        )
        for line in row["candidates"]:
            echo(
                f"    {line['record_id']}  {line['booking_date']}  {cell(line['amount'])} {line['currency']}"
                f"  {line['why']}: {shortened(cell(line['text']), 60)}"
            )
    if len(found) > _SHOWN:
        echo(f"\nThese are the oldest {_SHOWN}. For the others, give --feed or --format.")
    if any(row["candidates"] for row in found):
        echo('\nTo decide: novapay match PAYOUT_ID RECORD_ID --reason "…"')


@click.command()
@feed_option
@as_of_option
@format_option
@home_option
def payouts(feed: str | None, as_of: str | None, style: str) -> None:
    """List the payouts that are not matched at the bank. Each is shown with its candidate bank lines."""
    home, snapshot = open_lake(as_of)
    from novapay_assets.settlement.candidates import COLUMNS, open_payouts

    found = open_payouts(snapshot, feed)
    echo_if_simulated(home, style)
    if style == "table":
        _print_payouts(found)
    else:
        print_rows(found, style, COLUMNS)


@click.command()
@click.argument("payout_id", type=identifier)
@click.argument("record_id", type=identifier)
@feed_option
@deciding
def match(payout_id: str, record_id: str, feed: str | None, **how: Any) -> None:
    """Tie an open payout to a bank line, whatever its date and amount.

    `novapay payouts` shows both ids. Any shortfall of the bank line is posted to the account `other`.

    \b
    novapay match po_1Nq 5d1f0c7e9ab24c33-12 --reason "the bank took its charges"
    """
    home, snapshot = open_lake()
    line = {"action": "match", "payout_id": payout_id, "record_id": record_id, "feed": feed}
    decide(home, snapshot, [line], **how)
