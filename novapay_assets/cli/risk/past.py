"""What the commands that look back over scores share: their days, and when a missing label means good."""

from datetime import date, datetime
from typing import TYPE_CHECKING

import click

from novapay_assets.cli.options import day_option, several

if TYPE_CHECKING:
    from novapay_assets.books.days import Days

days_options = several(
    day_option("--from", "first", help="The first business day."),
    day_option("--to", "last", help="The last business day."),
)
label_days_option = click.option(
    "--label-days",
    type=click.IntRange(0, 3660),
    metavar="DAYS",
    help="How long a fraud's label can take. An older transaction without one counts as good.  "
    "[default: as long as 95% of yours took]",
)


def days_between(first: date | None, last: date | None) -> "Days":
    from novapay_assets.books.days import Days

    return Days(first or date.min, last or date.max)


def on_unlabelled(settled_until: datetime | None) -> str:
    if settled_until is None:
        return "There is no label on any scored transaction, so none counts as good or as fraud."
    return (
        f"Without a label, a transaction up to {settled_until:%Y-%m-%d %H:%M} UTC counts as good; "
        "a later one is too recent to count either way."
    )
