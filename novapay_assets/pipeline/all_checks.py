"""Finds every declared check, for what needs them all: `status`, the report, the close and `accept`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from novapay_assets.books import checks as books
from novapay_assets.checks.declaration import Check
from novapay_assets.checks.evaluation import evaluate, stored_failure
from novapay_assets.checks.findings import Finding
from novapay_assets.ingestion import checks as ingestion
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.store import Lake
from novapay_assets.marts import checks as marts
from novapay_assets.pipeline import checks as pipeline
from novapay_assets.reference import checks as reference
from novapay_assets.risk import checks as risk
from novapay_assets.settings import Home
from novapay_assets.settlement import checks as settlement


@cache
def all_checks() -> dict[str, Check]:
    """Returns the checks in the modules of each subject's `checks` package, by name."""
    modules = (
        import_module(f"{package.__name__}.{module.name}")
        for package in (pipeline, ingestion, reference, books, settlement, risk, marts)
        for module in iter_modules(package.__path__)
    )
    return {
        each.name: each for module in modules for each in vars(module).values() if isinstance(each, Check)
    }


def current_findings(home: Home, commit_log: CommitLog) -> dict[str, Finding]:
    """Evaluates the checks without writing anything. A check that writes is listed if it last failed."""
    findings = {
        name: stored_failure(check, commit_log.lake)
        if check.writes
        else evaluate(check, home, commit_log, store=False)
        for name, check in all_checks().items()
    }
    return {name: finding for name, finding in findings.items() if finding}


def failing_checks(lake: Lake) -> list[str]:
    """Returns the names of the checks that failed when they last ran. It runs none of them."""
    return [name for name, check in all_checks().items() if stored_failure(check, lake)]
