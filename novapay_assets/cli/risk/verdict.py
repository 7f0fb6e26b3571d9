"""`novapay verdict`: records an analyst's judgement of a transaction or a case as a label."""

from collections.abc import Mapping
from typing import Any

import click

from novapay_assets.cli.options import (
    by_option,
    feed_option,
    home_option,
    id_argument,
    open_lake,
    time_of_option,
)
from novapay_assets.cli.output import cell, echo, echo_if_simulated, print_rows
from novapay_assets.formatting import counted


def _label(row: Mapping[str, Any]) -> str:
    """Describes a transaction's existing label, for a message."""
    who = f" by {row['verdict_by']}" if row["verdict_by"] else ""
    why = f" ({row['verdict_reason']})" if row["verdict_reason"] else ""
    return cell(f"{row['verdict']} label{who} of {row['verdict_at']:%Y-%m-%d}{why}")


@click.command()
@id_argument
@click.argument("outcome", type=click.Choice(["fraud", "good"], case_sensitive=False))
@feed_option
@click.option("--case", "whole_case", is_flag=True, help="Judge each alert and review of its case.")
@click.option(
    "--since", metavar="TIME", help="Judge the customer's earlier payments too, back to TIME, flagged or not."
)
@click.option("--same", metavar="KEY", help="Also judge each open alert with the same KEY, such as device.")
@click.option("--reason", metavar="TEXT", help="The reason, which is shown in mart_alerts.")
@by_option
@home_option
def verdict(
    id: str,
    outcome: str,
    feed: str | None,
    whole_case: bool,
    since: str | None,
    same: str | None,
    reason: str | None,
    by: str,
) -> None:
    """Judge a transaction: writes a label into landing. A later verdict overturns an earlier one.

    With --case, --since or --same, a transaction that has a fraud label or a chargeback is left as it is.

    \b
    novapay verdict tx_1042 fraud --case --since 2026-03-14T08:00 --reason "the customer did not make these"
    """
    home, snapshot = open_lake()
    from novapay_assets.risk.cases import verdicts

    found = verdicts.scope(
        snapshot, id, feed, whole_case, time_of_option(home, "--since", since) if since else None, same
    )
    is_fraud = outcome == "fraud"
    path = found.judged and verdicts.write_labels(home, found.judged, is_fraud=is_fraud, by=by, reason=reason)
    echo_if_simulated(home)
    print_rows(
        {"feed": row["feed"], "transaction_id": row["transaction_id"], "verdict": outcome}
        for row in found.judged
    )
    for row in found.judged:
        if row["verdict"] not in (None, outcome):
            echo(f"This overturns the {_label(row)} on {cell(row['transaction_id'])}.")
    for row in found.kept:
        echo(f"{cell(row['transaction_id'])} is left as it is, with its {_label(row)}.")
    if found.kept and not is_fraud:
        echo("To overturn one, judge that transaction on its own.")
    if found.still_open:
        rest = counted(len(found.still_open), "other transaction")
        echo(f"Its case stays open for {rest}. --case judges them all.")
    echo(f"\nWrote {path}. It counts from the next pass." if path else "\nNothing was written.")
