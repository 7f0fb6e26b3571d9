"""The options by which a command selects records or entries."""

from collections.abc import Callable
from dataclasses import fields
from datetime import date
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from novapay_assets.cli.options import Decorator, combine_options, identifier, text
from novapay_assets.errors import UsageError

if TYPE_CHECKING:
    from novapay_assets.books.periods.days import Days

ids_argument = click.argument("ids", nargs=-1, type=identifier, metavar="[ID]...")
rule_option = click.option("--rule", type=text, metavar="CODE", help="Only this rule, such as R01.")
file_option = click.option("--file", type=text, metavar="PATH", help="Only this file in landing.")
currency_option = click.option("--currency", type=text, metavar="CODE", help="Only this currency.")


def selecting(*options: Decorator) -> Decorator:
    """Returns a decorator that adds the options, and passes their values on as one `selection`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_selection(**values: Any) -> Any:
            from novapay_assets.books.quarantine.selection import Selection

            conditions = {
                field.name: values.pop(field.name) for field in fields(Selection) if field.name in values
            }
            return command(selection=Selection(**conditions), **values)

        return combine_options(*options)(with_selection)

    return decorate


def days_from_options(day: date | None, period: str | None) -> "Days":
    """Returns the days that --date or --period names, or all days if neither is given."""
    from novapay_assets.books.periods.days import ALL_DAYS, Days

    if day and period:
        raise UsageError("Give either --date or --period.")
    return Days(day, day) if day else Days.of(period) if period else ALL_DAYS
