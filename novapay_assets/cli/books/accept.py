"""`novapay accept`."""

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
    """Accept what a check now reports: the records that you name, or else all.

    CHECK is one whose advice names this command. It turns green with the next pass, and other checks go on
    reporting the record. No amount moves, but the quotes that plausible_rates doubted take effect.

    \b
    novapay accept refunds_match --reason "the sales are from before the lake began"
    """
    home, snapshot = open_lake()
    from novapay_assets.lake.engine.frames import collect
    from novapay_assets.pipeline.checks import ACCEPTABLE

    if check not in ACCEPTABLE:
        raise UsageError(
            f"Give one of {', '.join(ACCEPTABLE)}. For a held record: `novapay quarantine accept`."
        )
    reported = ACCEPTABLE[check](snapshot)
    records = collect(reported.select("record_id").distinct().orderBy("record_id")) if reported else []
    if unknown := set(record_ids) - {record["record_id"] for record in records}:
        raise UsageError(f"Nothing was written, since {check} does not report {min(unknown)}.")
    records = [record for record in records if not record_ids or record["record_id"] in record_ids]
    if not records:
        raise UsageError(f"Nothing was written, since {check} reports nothing.")
    decide(home, snapshot, [{"action": "accept", "check_name": check, **record} for record in records], **how)
