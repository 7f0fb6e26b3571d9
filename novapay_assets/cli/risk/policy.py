"""`novapay policy`: checks a policy, lists the features, or learns a policy from labels."""

from datetime import date
from pathlib import Path

import click

from novapay_assets.cli.options import format_option, home_option, open_lake, out_option
from novapay_assets.cli.output import echo, echo_err, echo_if_simulated, print_rows, print_section, write_file
from novapay_assets.cli.risk.shared_options import (
    coverage_note,
    days_between,
    days_options,
    labelling_options,
)
from novapay_assets.errors import UsageError
from novapay_assets.formatting import counted


@click.group()
def policy() -> None:
    """Check a risk policy, learn one, or list the features."""


@policy.command()
@click.argument("file", type=click.Path(path_type=Path))
@home_option
def check(file: Path) -> None:
    """Check a policy. If it is invalid, name the line and exit 2."""
    from novapay_assets.risk.policy.parsing import read_policy
    from novapay_assets.risk.review.policy_warnings import warnings_about

    found = read_policy(file)
    echo(f"{file} is valid: version {found.version}, review from {found.review}, alert from {found.alert}.")
    print_rows(
        {
            "signal": name,
            "points": f"{each.points}{' (shadow)' * each.shadow}",
            "when": " ".join(each.when.split()),
        }
        for name, each in found.signals.items()
    )
    print_section(
        "Declared features", [{"feature": name, "is": str(each)} for name, each in found.features.items()]
    )
    for warning in warnings_about(found):
        echo_err(warning)


@policy.command()
@format_option
@home_option
def features(style: str) -> None:
    """List the features that a condition can use."""
    from novapay_assets.risk.policy.syntax import glossary

    print_rows(glossary(), style)


@policy.command()
@days_options
@out_option(required=True, help="The policy file to write.")
@click.option(
    "--alerts-per-day",
    type=click.IntRange(min=1),
    default=50,
    show_default=True,
    help="How many alerts the analysts can handle each day. The thresholds are set to match.",
)
@labelling_options
@home_option
def fit(
    first: date | None,
    last: date | None,
    out: Path,
    alerts_per_day: int,
    label_days: int | None,
    complete_labels: bool,
) -> None:
    """Learn a policy from the labels of some days. It has up to 30 signals, and is not put in force.

    A first fit leaves out the last fifth of the days, and is measured on them. The file holds a second fit,
    on all the days.
    """
    home, snapshot = open_lake()
    if out.resolve() == home.policy_file.resolve():
        raise UsageError(f"{out} is the policy in force. Write to another file, and backtest it first.")
    from novapay_assets.risk.tuning.fit import fit
    from novapay_assets.risk.tuning.ground_truth import Labelling
    from novapay_assets.risk.tuning.policy_file import as_toml

    fitted = fit(snapshot, days_between(first, last), alerts_per_day, Labelling(label_days, complete_labels))
    write_file(out, as_toml(fitted, home.simulation_file.exists()))
    found = fitted.final.policy
    echo_if_simulated(home)
    print_rows({"points": each.points, "when": each.when} for each in found.signals.values())
    levels = f"review from {found.review}, alert from {found.alert}"
    echo(f"\nFor up to {counted(alerts_per_day, 'alert')} a day: {levels}.")
    print_section("How a first fit did, which had not seen the last days", fitted.report())
    print_section("That fit on the days held out, by threshold", fitted.thresholds())
    echo(f"\n{coverage_note(fitted.coverage)}")
    if names := ", ".join(sorted(fitted.lists_left_out)):
        echo(f"To keep the lists {names}, copy their signals from the policy in force.")
    echo(f"Wrote {out}. It is not in force. Next: novapay backtest {out}, on later days than these.")
