"""The options that choose records or entries."""

from collections.abc import Callable
from dataclasses import fields
from datetime import date
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from novapay_assets.cli.options import Decorator, identifier, several, text
from novapay_assets.errors import UsageError

if TYPE_CHECKING:
    from novapay_assets.books.periods.days import Days

ids_argument = click.argument("ids", nargs=-1, type=identifier, metavar="[ID]...")
rule_option = click.option("--rule", type=text, metavar="CODE", help="Only those held by this, as in R01.")
file_option = click.option("--file", type=text, metavar="PATH", help="Only this file of landing.")
currency_option = click.option("--currency", type=text, metavar="CODE", help="Only this currency.")


def selecting(*options: Decorator) -> Decorator:
    """Adds the options, and hands the command their values as one `selection`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_selection(**given: Any) -> Any:
            from novapay_assets.books.quarantine.selection import Selection

            conditions = {each.name: given.pop(each.name) for each in fields(Selection) if each.name in given}
            return command(selection=Selection(**conditions), **given)

        return several(*options)(with_selection)

    return decorate


def days_named(day: date | None, period: str | None) -> "Days":
    """By --date or by --period; all, by neither."""
    from novapay_assets.books.periods.days import ALL_DAYS, Days

    if day and period:
        raise UsageError("Give either --date or --period.")
    return Days(day, day) if day else Days.of(period) if period else ALL_DAYS
