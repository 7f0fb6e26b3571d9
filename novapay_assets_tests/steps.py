"""Runs a pass's steps and checks in this process, without the cost of a Dagster run."""

from novapay_assets.books.audit.reconciliation import Faults, Unreconciled
from novapay_assets.defs import graph
from novapay_assets.pipeline.checks import CHECKS
from novapay_assets.pipeline.tasks import AUDIT, RECONCILIATION, UPKEEP, Runner, Task

ASSETS = tuple(graph.steps_by_asset())
ALL_CHECKS = (RECONCILIATION, *CHECKS)


def run_steps(home, assets, checks):
    """Returns the findings of the checks, by name. A lake that fails reconciliation raises."""
    names = {*map(graph.steps_by_asset().get, assets), *checks, *([UPKEEP] if assets else [])}
    if names & {"silver", RECONCILIATION}:
        names |= {RECONCILIATION, AUDIT}
    tasks = [Task(name, graph.plan().get(name, [])) for name in graph.in_order(names)]
    results = {task.name: result for task, result in Runner(home).run_all(tasks)}
    for name in (RECONCILIATION, AUDIT):
        if name in results and not (finding := results[name]).passed:
            raise Unreconciled(Faults(finding.figures["unaccounted"], finding.offenders))
    return {name: results[name] for name in checks}
