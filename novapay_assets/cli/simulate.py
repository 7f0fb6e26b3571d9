"""`novapay simulate`."""

import shlex
from contextlib import suppress
from datetime import date

import click
from click.core import ParameterSource

from novapay_assets.cli.options import day_option, home_option
from novapay_assets.cli.output import say, tell
from novapay_assets.errors import UsageError
from novapay_assets.words import counted


@click.command()
@click.option("--days", type=click.IntRange(1, 3660), default=3, show_default=True, help="Days to write.")
@click.option(
    "--per-day",
    type=click.IntRange(1, 2_000_000),
    default=70_000,
    show_default=True,
    help="Transactions on an average day. A day has about 60 at least, to show every fault and fraud.",
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="With --per-day, chooses the customers and merchants. Keep both to carry on with the same ones.",
)
@day_option("--end", help="The last day.  [default: yesterday]")
@click.option("--live", is_flag=True, help="Write a small file every few seconds instead, until Ctrl-C.")
@home_option
def simulate(days: int, per_day: int, seed: int, end: date | None, live: bool) -> None:
    """Write invented traffic into landing, with faults and fraud.

    Two feeds of payments and refunds come with their rates, merchants, customers and labels.
    About 0.5% of records are faulty, and some of those heal. The same options give the same files.

    A small shop comes on top, as feed `webshop`. Feed `adyen` settles its sales a day later, with fees,
    chargebacks and payouts, and novapay.toml gets the setting that says so. Feed `paypal` is an account
    with a running balance. The bank's statements have their payouts, of which one is late and one short.
    --live writes none of these.

    The rates are invented too, so a home that holds any other data is refused.
    """
    from novapay_assets import simulator
    from novapay_assets.settings import Home

    days_given = click.get_current_context().get_parameter_source("days") is not ParameterSource.DEFAULT
    if live and (days_given or end):
        raise UsageError("--live takes no --days or --end. Write the past days first, then run --live.")

    home = Home.open_or_create()
    at_home = f"--home {shlex.quote(str(home.path))}"
    if live:
        traffic = simulator.Live(home, per_day=per_day, seed=seed)
        with suppress(KeyboardInterrupt):
            tell(f"Simulating until Ctrl-C. To see it scored, in another terminal: novapay dev {at_home}")
            traffic.run(tell)
        say(f"Simulated {counted(traffic.transactions, 'transaction')}, live, in {home.landing}.")
    else:
        made = simulator.simulate(home, days=days, per_day=per_day, seed=seed, end=end, progress=tell)
        say(
            f"Simulated {made.transactions:,} transactions from {made.first_day} to {made.last_day}: "
            f"{made.faults:,} faulty, {made.frauds:,} fraudulent, {counted(made.labels, 'label')}.\n"
            f"New files in {home.landing}: {made.files:,}."
        )
    say(f"All of it is simulated data, the rates too.\nNext: novapay run {at_home}")
