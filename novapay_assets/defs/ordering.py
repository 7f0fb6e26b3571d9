"""Reads the order of the steps from asset definitions. Their `deps` are the only statement of it."""

from collections.abc import Iterable
from graphlib import TopologicalSorter

import dagster as dg

from novapay_assets.pipeline.all_checks import all_checks
from novapay_assets.pipeline.steps import LAKE_SCHEMA, LATE_STEPS

# An asset has the name of its table. `quarantine` is the one asset whose step has another name.
_STEP_OF_TABLE = {table.name: step for step, tables in LAKE_SCHEMA.items() for table in tables}


def step_of(asset: dg.AssetKey) -> str | None:
    """Returns the name of the step that writes an asset, or None if it is no table of the lake."""
    return _STEP_OF_TABLE.get(asset.to_user_string())


def plan_of(definitions: Iterable[dg.AssetsDefinition]) -> dict[str, list[str]]:
    """Returns the steps in an order in which they can run, each with the steps that it waits for.

    The blocking check `reconciliation` commits batches, so it counts as a step. A step that waits for silver
    waits for that check too.
    """
    gates = {name: each.step for name, each in all_checks().items() if each.blocking and name in LAKE_SCHEMA}
    needs = {gate: {step} for gate, step in gates.items()}
    for spec in (spec for each in definitions for spec in each.specs):
        if step := step_of(spec.key):
            upstream = {name for dep in spec.deps if (name := step_of(dep.asset_key))}
            upstream |= {gate for gate, checked in gates.items() if checked in upstream}
            needs.setdefault(step, set()).update(upstream)
    by_name = {step: sorted(needs[step]) for step in sorted(needs)}
    ordered = sorted(TopologicalSorter(by_name).static_order(), key=lambda step: step in LATE_STEPS)
    return {step: by_name[step] for step in ordered if step in by_name}


def run_order(definitions: Iterable[dg.AssetsDefinition]) -> list[str]:
    """Returns the names of the steps and of NOVAPAY's checks, in the order in which a run takes them."""
    definitions = list(definitions)
    priorities = {
        check.name: int(each.op.tags.get("dagster/priority", 0))
        for each in definitions
        if not each.keys
        for check in each.check_specs
        if check.name in all_checks() and check.name not in LAKE_SCHEMA
    }
    return [*plan_of(definitions), *sorted(priorities, key=lambda name: -priorities[name])]
