"""Runs a pass's steps and checks in this process, without the cost of a Dagster run."""

from novapay_assets.books.audit.reconciliation import Faults, Unreconciled
from novapay_assets.defs import graph, ordering
from novapay_assets.pipeline.all_checks import all_checks
from novapay_assets.pipeline.runner import Runner, Task, work_named

ASSETS = tuple(graph.steps_by_asset())
ALL_CHECKS = ("reconciliation", *(name for name, check in all_checks().items() if not check.writes))
_ORDER = ordering.run_order(graph.definitions())
_RECONCILING = ("reconciliation", "daily_audit")


def run_steps(home, assets, checks):
    """Returns the findings of the checks, by name. A lake that fails reconciliation raises."""
    names = {*map(graph.steps_by_asset().get, assets), *checks, *(["upkeep"] if assets else [])}
    if names & {"silver", "reconciliation"}:
        names.update(_RECONCILING)
    tasks = [Task(work_named(name), graph.plan().get(name, [])) for name in _ORDER if name in names]
    results = {task.name: result for task, result in Runner(home).run_all(tasks)}
    for name in _RECONCILING:
        if name in results and not (finding := results[name]).passed:
            raise Unreconciled(Faults(finding.figures["unaccounted"], finding.offenders))
    return {name: results[name] for name in checks}
