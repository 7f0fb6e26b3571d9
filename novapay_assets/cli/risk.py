"""The commands of risk: explain, verdict, replay, backtest and policy."""

import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from novapay_assets.cli.case_note import print_note
from novapay_assets.cli.options import format_option, home_option, open_home
from novapay_assets.cli.output import print_rows, say, say_if_simulated, tell
from novapay_assets.errors import UsageError

if TYPE_CHECKING:
    from novapay_assets.tools.risk.period import Period
    from novapay_assets.tools.risk.truth import Truth

_VERSIONS_EXPLAINED = 5
_BACKTEST_TITLES = {
    "summary": "Alerts",
    "thresholds": "The candidate, by threshold",
    "signals": "The candidate, by signal",
    "days": "Load by day",
    "changes": "The largest alerts gained and lost",
}

_feed_option = click.option("--feed", metavar="NAME", help="The feed, where several have the id.")
_label_days_option = click.option(
    "--label-days",
    type=click.IntRange(0, 3660),
    metavar="DAYS",
    help="How long a fraud's label can take. An older transaction without one counts as good.  "
    "[default: as long as 95% of yours took]",
)


def _period_options(command: Callable[..., None]) -> Callable[..., None]:
    for flag, name in (("--to", "last"), ("--from", "first")):
        day = click.DateTime(["%Y-%m-%d"])
        command = click.option(flag, name, type=day, metavar="YYYY-MM-DD", help=f"The {name} business day.")(
            command
        )
    return command


def _period(first: datetime | None, last: datetime | None) -> "Period":
    from novapay_assets.tools.risk.period import Period

    return Period(first.date() if first else None, last.date() if last else None)


def _unlabelled(truth: "Truth") -> str:
    if truth.settled_until is None:
        return "There is no label on any scored transaction, so none counts as good or as fraud."
    return (
        f"Without a label, a transaction up to {truth.settled_until:%Y-%m-%d %H:%M} UTC counts as good; "
        "a later one is too recent to count either way."
    )


@click.command()
@click.argument("given", metavar="ID")
@_feed_option
@home_option
@format_option
def explain(given: str, feed: str | None, style: str) -> None:
    """Show why a transaction scored as it did, and its score in hindsight.

    ID is a transaction_id or a record_id. Hindsight keeps the policy, and adds the facts that were true
    before the transaction but came after its score.
    """
    home = open_home()
    from novapay_assets.tools.moments import known_at
    from novapay_assets.tools.risk import explain, finding

    known = known_at(home)
    scores = finding.scores_of(known, given, feed)
    if len(scores) > _VERSIONS_EXPLAINED:
        tell(f"These are its last {_VERSIONS_EXPLAINED} scores. For an earlier one, give its record_id.")
    notes = [explain.explain(known, score) for score in scores[-_VERSIONS_EXPLAINED:]]
    say_if_simulated(home, style)
    if style != "table":
        print_rows(notes, style)
        return
    for at, note in enumerate(notes):
        if len(notes) > 1:
            say("\n" * bool(at) + f"Score {at + 1} of {len(notes)}")
        print_note(note)


@click.command()
@click.argument("given", metavar="ID")
@click.argument("outcome", type=click.Choice(["fraud", "good"], case_sensitive=False))
@_feed_option
@click.option(
    "--case", "whole_case", is_flag=True, help="Judge every transaction of its case in mart_alerts."
)
@click.option("--reason", metavar="TEXT", help="Why, and by whom. It shows in mart_alerts.")
@home_option
def verdict(given: str, outcome: str, feed: str | None, whole_case: bool, reason: str | None) -> None:
    """Judge a transaction: writes a label into landing. A later verdict overturns an earlier one.

    \b
    novapay verdict tx_1042 fraud --case --reason "Ana: the customer did not make these"
    """
    home = open_home()
    from novapay_assets.tools.moments import known_at
    from novapay_assets.tools.risk import verdicts

    judged = verdicts.transactions(known_at(home), given, feed, whole_case)
    key = verdicts.write_labels(home, judged, is_fraud=outcome == "fraud", reason=reason)
    say_if_simulated(home)
    print_rows(row | {"verdict": outcome} for row in judged)
    say(f"Wrote {home.landing}/{key}. It counts from the next pass.")


@click.command()
@_period_options
@home_option
@format_option
def replay(first: datetime | None, last: datetime | None, style: str) -> None:
    """Compute stored scores again from the facts. Exit 1 on a difference.

    Each batch is replayed under its own policy, with only what was known then. Nothing is written.
    """
    home, period = open_home(), _period(first, last)
    from novapay_assets.tools.moments import known_at
    from novapay_assets.tools.risk.replay import replay

    found = replay(known_at(home), period)
    say_if_simulated(home, style)
    verdict = f"{found.different:,} differ" if found.different else "no difference"
    (say if style == "table" else tell)(
        f"Replayed {found.scores:,} scores of {found.batches:,} batches, {period}: {verdict}."
    )
    print_rows(found.examples, style)
    if found.different:
        tell("`novapay rebuild` makes the scores again from bronze.")
        sys.exit(1)


@click.command()
@click.argument("file", metavar="POLICY", type=click.Path(path_type=Path))
@_period_options
@_label_days_option
@click.option(
    "--table",
    type=click.Choice(list(_BACKTEST_TITLES)),
    help="Print this table alone.  [default: all; as JSON or CSV, summary]",
)
@home_option
@format_option
def backtest(
    file: Path,
    first: datetime | None,
    last: datetime | None,
    label_days: int | None,
    table: str | None,
    style: str,
) -> None:
    """Try a policy on past transactions, against the policy in force. Nothing is written.

    Both see the inputs that each score had at the time, and are judged by the labels known now.
    """
    home, period = open_home(), _period(first, last)
    from novapay_assets.payments.policy import parse_policy, read_policy
    from novapay_assets.tools.moments import known_at
    from novapay_assets.tools.risk import backtest, truth

    candidate = read_policy(file)
    with known_at(home).aside() as known:
        judged = truth.read_truth(known, period, label_days)
        in_force = parse_policy(known.journal.batch(known.batch).policy)
        found = backtest.backtest(judged.rows, candidate, in_force, known.lake)
    everything, note = found.everything, say if style == "table" else tell
    say_if_simulated(home, style)
    note(f"{file} ({candidate.version}) against the policy in force ({in_force.version})")
    note(
        f"{everything.days[0]} to {everything.days[-1]}: {everything.count():,} transactions, "
        f"{everything.count(True):,} frauds worth {everything.fraud_eur:,} euros, "
        f"{everything.count(None):,} too recent for a label."
    )
    note(_unlabelled(judged))
    if (precision := everything.average_precision()) is not None:
        note(f"The candidate's average precision is {precision}.")
    if style != "table":
        print_rows(found.tables[table or "summary"], style)
        return
    for name, title in _BACKTEST_TITLES.items():
        if found.tables[name] and table in (None, name):
            say(f"\n{title}")
            print_rows(found.tables[name], indent="  ")


@click.group()
def policy() -> None:
    """Check a risk policy, learn one, or list the features that one can use."""


@policy.command()
@click.argument("file", type=click.Path(path_type=Path))
@home_option
def check(file: Path) -> None:
    """Say whether a policy is valid, or name the line that is not (exit 2)."""
    from novapay_assets.payments.policy import read_policy

    found = read_policy(file)
    say(f"{file} is valid: version {found.version}, review from {found.review}, alert from {found.alert}.")
    print_rows(
        {"signal": name, "points": each.points, "when": each.when} for name, each in found.signals.items()
    )
    if (most := sum(max(each.points, 0) for each in found.signals.values())) < found.alert:
        tell(f"It can never alert: its signals add up to {most} at most.")


@policy.command()
@home_option
@format_option
def features(style: str) -> None:
    """List the features that a condition can use."""
    from novapay_assets.lake.tables.risk import FEATURES
    from novapay_assets.lake.tables.schema import FLAG, TEXT, description_of

    kinds: dict[Any, str] = {TEXT: "text", FLAG: "true or false"}
    print_rows(
        (
            {"feature": each.name, "type": kinds.get(each.type, "number"), "meaning": description_of(each)}
            for each in FEATURES
        ),
        style,
    )


@policy.command()
@_period_options
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE",
    help="Where to write it.",
)
@click.option(
    "--alerts-per-day",
    type=click.IntRange(min=1),
    default=50,
    show_default=True,
    help="What the analysts can take. The thresholds are set for it.",
)
@_label_days_option
@home_option
def fit(
    first: datetime | None, last: datetime | None, out: Path, alerts_per_day: int, label_days: int | None
) -> None:
    """Learn up to 12 signals and their points from the labels of some days. Activates nothing.

    The last fifth of the days is held out, and the result is reported on those.
    """
    home, period = open_home(), _period(first, last)
    if out.resolve() == home.policy_file.resolve():
        raise UsageError(f"{out} is the policy in force. Write to another file, and backtest it first.")
    if not out.parent.is_dir():
        raise UsageError(f"There is no folder {out.parent}.")
    from novapay_assets.tools.moments import known_at
    from novapay_assets.tools.risk import backtest, fit, truth

    with known_at(home).aside() as known:
        judged = truth.read_truth(known, period, label_days)
        fitted = fit.fit(judged.rows, alerts_per_day)
    try:
        out.write_text(fit.as_toml(fitted, home.simulation_file.exists()), "utf-8")
    except OSError as error:
        raise UsageError(f"Could not write {out}: {error.strerror}.") from None
    found = fitted.policy
    say_if_simulated(home)
    print_rows({"points": each.points, "when": each.when} for each in found.signals.values())
    say(f"\nFor up to {alerts_per_day:,} alerts a day: review from {found.review}, alert from {found.alert}.")
    print_rows(fitted.report(), indent="  ")
    say("\nThe days held out, by threshold")
    print_rows(backtest.by_threshold(fitted.held_out, found), indent="  ")
    say(f"\n{_unlabelled(judged)}\nWrote {out}. It is not in force. Next: novapay backtest {out}")


COMMANDS = (explain, verdict, replay, backtest, policy)
