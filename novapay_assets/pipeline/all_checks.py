"""Finds every declared check, so that no list of them has to be kept, and collects their findings."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType

import novapay_assets
from novapay_assets.checks.declaration import Check
from novapay_assets.checks.evaluation import evaluate, stored_failure
from novapay_assets.checks.findings import Finding
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.store import Lake
from novapay_assets.marts import publication
from novapay_assets.pipeline.steps import LAKE_SCHEMA
from novapay_assets.settings import Home


def _check_modules() -> Iterator[ModuleType]:
    """Imports each module of each subject's `checks` package."""
    for subject in iter_modules(novapay_assets.__path__):
        folder = Path(novapay_assets.__file__).with_name(subject.name) / "checks"
        for module in iter_modules([str(folder)]):
            yield import_module(f"novapay_assets.{subject.name}.checks.{module.name}")


@cache
def all_checks() -> dict[str, Check]:
    """Returns every declared check by name, in the order of the steps that they check."""
    steps = [*LAKE_SCHEMA, publication.NAME]
    found: dict[str, Check] = {}
    members = (member for module in _check_modules() for member in vars(module).values())
    for check in (member for member in members if isinstance(member, Check)):
        if found.setdefault(check.name, check) is not check:
            raise ValueError(f"Two checks are named {check.name}.")
        # Under an unknown step, the check would see an empty lake and always pass.
        if check.step not in steps:
            raise ValueError(
                f"The check {check.name} has step={check.step!r}. Give one of {', '.join(steps)}."
            )
    return dict(sorted(found.items(), key=lambda item: steps.index(item[1].step)))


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
