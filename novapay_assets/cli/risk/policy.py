"""`novapay policy`."""

from datetime import date
from pathlib import Path
from typing import Any

import click

from novapay_assets.cli.options import format_option, home_option, open_lake, out_option
from novapay_assets.cli.output import print_rows, print_section, say, say_if_simulated, tell, write_file
from novapay_assets.cli.risk.past import days_between, days_options, label_days_option, on_unlabelled
from novapay_assets.errors import UsageError
from novapay_assets.words import counted


@click.group()
def policy() -> None:
    """Check a risk policy, learn one, or list the features."""


@policy.command()
@click.argument("file", type=click.Path(path_type=Path))
@home_option
def check(file: Path) -> None:
    """Say whether a policy is valid, or name the line that is not (exit 2)."""
    from novapay_assets.risk.policy import read_policy

    found = read_policy(file)
    say(f"{file} is valid: version {found.version}, review from {found.review}, alert from {found.alert}.")
    print_rows(
        {"signal": name, "points": each.points, "when": each.when} for name, each in found.signals.items()
    )
    if (most := sum(max(each.points, 0) for each in found.signals.values())) < found.alert:
        tell(f"It can never alert: its signals add up to {most} at most.")


@policy.command()
@format_option
@home_option
def features(style: str) -> None:
    """List the features that a condition can use."""
    from novapay_assets.lake.schema import FLAG, TEXT, description_of
    from novapay_assets.risk.tables import FEATURES

    kinds: dict[Any, str] = {TEXT: "text", FLAG: "true or false"}
    print_rows(
        (
            {"feature": each.name, "type": kinds.get(each.type, "number"), "meaning": description_of(each)}
            for each in FEATURES
        ),
        style,
    )


@policy.command()
@days_options
@out_option(required=True, help="The policy file to write.")
@click.option(
    "--alerts-per-day",
    type=click.IntRange(min=1),
    default=50,
    show_default=True,
    help="What the analysts can take. The thresholds are set for it.",
)
@label_days_option
@home_option
def fit(
    first: date | None, last: date | None, out: Path, alerts_per_day: int, label_days: int | None
) -> None:
    """Learn a policy from the labels of some days. It has up to 12 signals, and is not put in force.

    The last fifth of the days is held out, and the result is reported on those.
    """
    home, snapshot = open_lake()
    if out.resolve() == home.policy_file.resolve():
        raise UsageError(f"{out} is the policy in force. Write to another file, and backtest it first.")
    from novapay_assets.risk.tuning.fit import as_toml, fit

    fitted = fit(snapshot, days_between(first, last), alerts_per_day, label_days)
    write_file(out, as_toml(fitted, home.simulation_file.exists()))
    found = fitted.policy
    say_if_simulated(home)
    print_rows({"points": each.points, "when": each.when} for each in found.signals.values())
    levels = f"review from {found.review}, alert from {found.alert}"
    print_section(f"For up to {counted(alerts_per_day, 'alert')} a day: {levels}.", fitted.report())
    print_section("The days held out, by threshold", fitted.thresholds())
    say(f"\n{on_unlabelled(fitted.settled_until)}")
    say(f"Wrote {out}. It is not in force. Next: novapay backtest {out}")
