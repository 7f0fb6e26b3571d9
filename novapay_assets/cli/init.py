"""`novapay init`."""

import click

from novapay_assets.cli.options import home_option
from novapay_assets.cli.output import say


@click.command()
@home_option
def init() -> None:
    """Write a home: settings, a risk policy and the landing folders. What is there already stays."""
    from novapay_assets.settings import Home

    home = Home.create()
    say(f"The home is {home.path}")
    say(
        f"The first batch fixes the books to the time zone {home.settings.timezone} and the currency EUR.\n"
        f"For another time zone, set `timezone` in {home.path / 'novapay.toml'} before that."
    )
    say(f"Put files in {home.landing}/transactions, or try `novapay simulate`. Then: `novapay run`.")
