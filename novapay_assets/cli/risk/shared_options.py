"""Options and messages shared by the commands that read past scores: the days, and the labels."""

from datetime import date
from typing import TYPE_CHECKING, Any

import click

from novapay_assets.cli.options import combine_options, day_option
from novapay_assets.cli.output import print_section

if TYPE_CHECKING:
    from novapay_assets.books.periods.days import Days
    from novapay_assets.risk.tuning.ground_truth import Coverage

days_options = combine_options(
    day_option("--from", "first", help="The first business day."),
    day_option("--to", "last", help="The last business day."),
)
labelling_options = combine_options(
    click.option(
        "--label-days",
        type=click.IntRange(0, 3660),
        metavar="DAYS",
        help="How long a fraud's label can take. An older transaction without one counts as good.  "
        "[default: as long as 95% of yours took]",
    ),
    click.option(
        "--complete-labels",
        is_flag=True,
        help="Assume that every fraud gets a label, queued or not.  [default: inferred from the labels]",
    ),
)


def days_between(first: date | None, last: date | None) -> "Days":
    from novapay_assets.books.periods.days import Days

    return Days(first or date.min, last or date.max)


def coverage_note(coverage: "Coverage") -> str:
    """Returns a note that says where a transaction without a label counts as good."""
    if coverage.until is None:
        return "There is no label on any scored transaction, so none counts as good or as fraud."
    unjudged = (
        "the labels cover only the queue, or a sample, so a transaction without one is unjudged, and not "
        "good. The frauds that were missed are unknown: there is no recall, and a precision only where nine "
        "in ten have a label. Land your chargebacks too, or add --complete-labels if no fraud was missed."
    )
    if not coverage.since:
        return f"These labels cannot rank two policies: {unjudged}"
    return (
        f"Without a label, a transaction up to {coverage.until:%Y-%m-%d %H:%M} UTC counts as good. Later "
        "ones are too recent, and count in precision and recall only where nine in ten have a label."
    ) + f" In {', '.join(coverage.other_feeds)}, {unjudged}" * bool(coverage.other_feeds)


def print_by_level(rows: list[dict[str, Any]], label: str) -> None:
    """Prints the figures of the alerts and of the reviews as two tables, which fit a screen."""
    for level, is_review in (("Alerts", False), ("Reviews", True)):
        shown = [name for name in rows[0] if name == label or name.startswith("review") == is_review]
        print_section(
            level,
            [
                {name.removeprefix("review_").removeprefix("reviews_"): row[name] for name in shown}
                for row in rows
            ],
        )
