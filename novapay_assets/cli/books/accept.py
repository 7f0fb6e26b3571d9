"""`novapay accept`: a decision that stops a check from reporting a record."""

from typing import Any

import click

from novapay_assets.cli.books.deciding import decide, deciding
from novapay_assets.cli.options import identifier, open_lake
from novapay_assets.errors import UsageError


@click.command()
@click.argument("check")
@click.argument("record_ids", nargs=-1, type=identifier, metavar="[RECORD_ID]...")
@deciding
def accept(check: str, record_ids: tuple[str, ...], **how: Any) -> None:
    """Accept a check's findings for the named records, or for all.

    CHECK is a check whose remedy names this command. From the next pass on, it no longer reports these
    records, though other checks still may. No booked amount changes, but a quote that plausible_rates
    doubted takes effect.

    \b
    novapay accept refunds_match --reason "the sales are from before the lake began"
    """
    home, snapshot = open_lake()
    from novapay_assets.lake.engine.frames import collect
    from novapay_assets.pipeline.all_checks import all_checks

    acceptable = {name: each.acceptable for name, each in all_checks().items() if each.acceptable}
    if check not in acceptable:
        raise UsageError(
            f"Give one of {', '.join(acceptable)}. For a held record: `novapay quarantine accept`."
        )
    reported = acceptable[check](snapshot)
    records = collect(reported.select("record_id").distinct().orderBy("record_id")) if reported else []
    if unknown := set(record_ids) - {record["record_id"] for record in records}:
        raise UsageError(f"Nothing was written, since {check} does not report {min(unknown)}.")
    records = [record for record in records if not record_ids or record["record_id"] in record_ids]
    if not records:
        raise UsageError(f"Nothing was written, since {check} reports nothing.")
    decide(home, snapshot, [{"action": "accept", "check_name": check, **record} for record in records], **how)
