"""`novapay accept`."""

from typing import Any

import click

from novapay_assets.cli.books.deciding import decide, deciding
from novapay_assets.cli.options import open_lake
from novapay_assets.errors import UsageError


@click.command()
@click.argument("check")
@deciding
def accept(check: str, **how: Any) -> None:
    """Accept all that a check now reports, where its cause cannot be mended. No amount moves.

    CHECK is refunds_match, usable_references or labels_unambiguous. It turns green with the next pass.

    \b
    novapay accept refunds_match --reason "the sales are from before the lake began"
    """
    home, snapshot = open_lake()
    from novapay_assets.lake.frames import collect
    from novapay_assets.pipeline.checks import ACCEPTABLE

    if check not in ACCEPTABLE:
        raise UsageError(
            f"Give one of {', '.join(ACCEPTABLE)}. For a held record: `novapay quarantine accept`."
        )
    reported = ACCEPTABLE[check](snapshot, 0)
    records = collect(reported.select("record_id").orderBy("record_id")) if reported else []
    if not records:
        raise UsageError(f"Nothing was written, since {check} reports nothing.")
    decide(home, snapshot, [{"action": "accept", **record} for record in records], **how)
