"""The check that a pass can start at all."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import Finding
from novapay_assets.lake.failures import explain
from novapay_assets.pipeline.work import DueWork, find_work_or_upgrade
from novapay_assets.settings import Home


def _landing_exists(home: Home) -> Finding:
    # Listing a missing folder finds no files and no error. Listing a missing bucket fails by itself.
    if "://" in home.landing or Path(home.landing).is_dir():
        return Finding(True, "the settings, the lake and landing can be read")
    return Finding(False, f"there is no folder {home.landing}, so no file can land", "error")


@check(
    step="bronze",
    remedy="Correct `landing` in novapay.toml, or mount the folder. `novapay init` creates a new one.",
)
def can_book(context: CheckContext) -> Finding:
    """The settings, the lake and landing can be read. While they cannot, no pass starts.

    A context exists only once the settings and the lake have been read, so only landing is left to check.
    """
    return _landing_exists(context.home)


def check_home_and_find_work(open_home: Callable[[], Home]) -> tuple[Finding, DueWork | None]:
    """Evaluates `can_book` for a home that may not even open. If it passes, also returns the work due."""
    try:
        work = find_work_or_upgrade(open_home())
    except Exception as error:
        remedy = "No file is booked or scored until this is fixed. The sensor then carries on by itself."
        return Finding(False, explain(error), "error", remedy=remedy), None
    finding = replace(_landing_exists(work.home), remedy=can_book.remedy)
    return finding, work if finding.passed else None
