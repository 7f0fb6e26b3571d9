"""`novapay proof`."""

import sys
from typing import Any

import click

from novapay_assets.cli.books.selecting import days_named
from novapay_assets.cli.options import as_of_option, format_option, home_option, open_lake
from novapay_assets.cli.output import cell, print_rows, say, say_if_simulated, tell


def _proof_lines(row: dict[str, Any], terms: tuple[str, ...]) -> list[dict[str, Any]]:
    signs = {"received": " ", "fixes": "±", "booked": "=", "unexplained": "!"}
    return [
        {
            "currency": row["currency"] if term == "received" else "",
            "term": f"{signs.get(term, '+')} {term.replace('_', ' ')}",
            "records": row[f"{term}_records"],
            "amount": row[f"{term}_amount"],
            "net_eur": row["net_eur"] if term == "booked" and row["booked_records"] else None,
        }
        for term in terms
        if term in ("received", "booked") or row[f"{term}_records"] or row[f"{term}_amount"]
    ]


@click.command()
@click.argument("period", required=False)
@as_of_option
@format_option
@home_option
def proof(period: str | None, as_of: str | None, style: str) -> None:
    """Account for every record and every cent. It goes per currency, from the files to the marts.

    received ± fixes = booked + replaced + voided + open + written off + superseded + duplicate

    With a PERIOD, such as 2026-03, only the records dated in it. Exits 1 if anything is unexplained.
    """
    home, snapshot = open_lake(as_of)
    from novapay_assets.books.proof import COLUMNS, TERMS
    from novapay_assets.marts.proof import prove

    found = prove(home, snapshot, days_named(None, period))
    say_if_simulated(home, style)
    if style == "table":
        say(f"{period or 'All dates'}, as known at batch {snapshot.batch}\n")
        print_rows([line for row in found.rows for line in _proof_lines(row, TERMS)])
    else:
        print_rows(found.rows, style, COLUMNS)
    if found.faults:
        tell("\n".join(["", "The proof fails.", *(f"  {cell(fault)}" for fault in found.faults)]))
        tell("`novapay verify` names the rows that differ, and `novapay rebuild` makes them again.")
        sys.exit(1)
    if style == "table":
        marts = f"agree, up to batch {found.marts_at}" if found.marts_at else "were not read"
        say(f"\nEvery record and every cent is explained. The marts {marts}.")
