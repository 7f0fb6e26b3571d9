"""What commands share in reading their arguments."""

import getpass
import os
import unicodedata
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from novapay_assets.errors import UsageError

if TYPE_CHECKING:
    from novapay_assets.lake.snapshot import Snapshot
    from novapay_assets.settings import Home

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
MOMENT = "BATCH|TIME|PERIOD"


def several(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def text(given: str) -> str:
    # An unset shell variable must not pass for "no condition", nor for a reason.
    if not given.strip():
        raise click.BadParameter("it is empty")
    return given.strip()


def identifier(given: str) -> str:
    """As ids are stored."""
    return unicodedata.normalize("NFC", text(given))


def _day(given: str) -> date:
    try:
        return date.fromisoformat(given)
    except ValueError:
        raise click.BadParameter(f'"{given}" is no date. Give one such as 2026-03-14.') from None


def day_option(*names: str, help: str) -> Decorator:
    return click.option(*names, type=_day, metavar="YYYY-MM-DD", help=help)


def _in_a_folder(_context: click.Context, _option: click.Parameter, file: Path) -> Path:
    # Told before the work, which can be long.
    if not file.parent.is_dir():
        raise UsageError(f"There is no folder {file.parent} to write {file.name} in.")
    return file


def out_option(**more: Any) -> Decorator:
    return click.option(
        "--out", type=click.Path(dir_okay=False, path_type=Path), callback=_in_a_folder, **more
    )


def _set_home(_context: click.Context, _option: click.Parameter, value: str | None) -> None:
    # Through the environment, so that processes started from here find it too.
    if value:
        os.environ["NOVAPAY_HOME"] = value


home_option = click.option(
    "--home",
    metavar="DIR",
    callback=_set_home,
    expose_value=False,
    help="The home to work on. Default: NOVAPAY_HOME, else ./novapay-home.",
)
format_option = click.option(
    "--format",
    "style",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    show_default=True,
    help="For a person, a program or a spreadsheet.",
)
as_of_option = click.option("--as-of", metavar=MOMENT, help="As it was known then.")
feed_option = click.option("--feed", type=text, metavar="NAME", help="Only this feed.")
by_option = click.option(
    "--by", default=getpass.getuser, type=text, help="Who decides.  [default: your login]"
)
id_argument = click.argument("id", type=identifier)


def open_home() -> "Home":
    from novapay_assets.settings import Home

    return Home.open()


def open_lake(as_of: str | None = None) -> tuple["Home", "Snapshot"]:
    # Wrong settings are told before the slow imports.
    home = open_home()
    from novapay_assets.books.periods.as_of import snapshot_at

    return home, snapshot_at(home, as_of)


def moment(home: "Home", option: str, given: str) -> datetime:
    """In the business time zone, unless it has an offset."""
    from novapay_assets.books.periods.as_of import time_in

    try:
        return time_in(home.settings.timezone, given)
    except ValueError:
        raise UsageError(
            f'{option} "{given}" is no time. Give one such as 2026-03-14 or 2026-03-14T18:00.'
        ) from None
