"""novapay feed: trying a provider's file before it lands."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from novapay_assets.cli.options import home_option, open_home
from novapay_assets.cli.output import cell, print_rows, say, say_if_simulated, tell
from novapay_assets.folders import KINDS
from novapay_assets.words import shortened

if TYPE_CHECKING:
    from novapay_assets.pipeline.feed_try import Trial


@click.group()
def feed() -> None:
    """Set up a provider's feed."""


def _sample(rows: list[dict[str, Any]], count: int) -> list[dict[str, Any]]:
    """The first rows, and the first of each other outcome."""
    outcomes = {(row["fate"], row["why"]): at for at, row in reversed(list(enumerate(rows)))}
    chosen = [rows[at] for at in sorted({*range(min(count, len(rows))), *sorted(outcomes.values())[:10]})]
    stated = [name for name in rows[0] if any(row[name] not in (None, "") for row in chosen)]
    return [{name: row[name] for name in stated} for row in chosen]


def _print_reading(trial: "Trial", rows: int) -> None:
    say(f"Read as {cell(trial.read_as)}.")
    say(f"Records: {trial.records:,}\n")
    print_rows([{"column": ours, "comes from": theirs} for ours, theirs in trial.mapping.items()])
    if trial.unplaced:
        say(f"\nKept, with no meaning here: {cell(list(map(shortened, trial.unplaced)))}")
    if trial.rows:
        say()
        print_rows(_sample(trial.rows, rows))
        say(f"\nOf the first {len(trial.rows):,}:" if len(trial.rows) < trial.records else "")
        fates = Counter((row["fate"], row["why"]) for row in trial.rows)
        print_rows(
            [{"records": count, "fate": fate, "why": why} for (fate, why), count in fates.most_common(20)]
        )


@feed.command("try")
@click.argument("file", type=click.Path(dir_okay=False))
@click.option(
    "--feed", "name", metavar="NAME", help="Whose settings to use. Default: by its place in landing."
)
@click.option("--folder", type=click.Choice(KINDS), help="Try it as a file of this landing folder.")
@click.option("--rows", type=click.IntRange(0), default=5, show_default=True, help="How many rows to show.")
@home_option
def try_(file: str, name: str | None, folder: Any, rows: int) -> None:
    """Show how FILE would be read and routed, and suggest settings. Writes nothing.

    FILE is a path or a gs:// URL. Exits 1 if the file would be refused.

    In landing, a file's feed is its first folder under transactions. A folder that reads as a year, a month
    or a date is passed over, unless the settings name it.
    """
    if name and folder not in (None, "transactions"):
        raise click.UsageError("Only transactions have feeds: give --feed or --folder, not both.")
    home = open_home()
    from novapay_assets.pipeline.feed_try import try_file

    trial = try_file(home, file, name, folder)
    say_if_simulated(home)
    say(f"{file}, as a file of {f'feed {trial.feed}' if trial.feed else trial.kind}")
    if trial.note:
        say(trial.note)
    if trial.refusal:
        tell(f"It would be refused: {trial.refusal}")
    else:
        _print_reading(trial, rows)
    if trial.suggestion:
        say(f"\nSettings to check, and add to novapay.toml:\n\n{trial.suggestion}")
    sys.exit(1 if trial.refusal else 0)
