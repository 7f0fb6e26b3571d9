"""Reads the order of the steps from the assets, for what runs them outside Dagster.

That is a Databricks job, `novapay verify` and `novapay rebuild`.
"""

from collections.abc import Container
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module

import dagster as dg

from novapay_assets.pipeline.steps import LAKE_SCHEMA, LATE_STEPS

_SUBJECTS = ("ingestion", "reference", "books", "settlement", "risk", "bank", "marts")


@cache
def definitions() -> list[dg.AssetsDefinition]:
    """Every asset and check of the subjects' modules. Those modules use this one, so they load only now."""
    modules = [import_module(f"novapay_assets.defs.assets.{subject}") for subject in _SUBJECTS]
    found = (each for module in modules for each in vars(module).values())
    return list({id(each): each for each in found if isinstance(each, dg.AssetsDefinition)}.values())


def _name(key: dg.AssetKey) -> str:
    return key.to_user_string()


@cache
def steps_by_asset() -> dict[str, str]:
    """A step is named as its asset, or as the first of the assets that it writes together."""
    return {
        _name(key): step
        for each in definitions()
        for step in LAKE_SCHEMA.keys() & map(_name, each.keys)
        for key in each.keys
    }


def checks_of(assets: Container[str]) -> list[dg.AssetCheckKey]:
    return [key for each in definitions() for key in each.check_keys if _name(key.asset_key) in assets]


@cache
def plan() -> dict[str, list[str]]:
    """Each step, after the steps that it follows. A blocking check that commits batches is a step too."""
    step_of = steps_by_asset()
    gates = {
        check.name: step_of[_name(check.asset_key)]
        for each in definitions()
        for check in each.check_specs
        if check.name in LAKE_SCHEMA
    }
    needs = {gate: {step} for gate, step in gates.items()}
    for spec in (spec for each in definitions() for spec in each.specs if _name(spec.key) in step_of):
        upstream = {step_of[name] for dep in spec.deps if (name := _name(dep.asset_key)) in step_of}
        upstream |= {gate for gate, step in gates.items() if step in upstream}
        needs.setdefault(step_of[_name(spec.key)], set()).update(upstream)
    ordered = {step: sorted(needs[step]) for step in sorted(needs)}
    in_turn = sorted(TopologicalSorter(ordered).static_order(), key=lambda step: step in LATE_STEPS)
    return {step: ordered[step] for step in in_turn}


def in_order(names: Container[str | None]) -> list[str]:
    """These steps and checks, in the order in which a run takes them."""
    return [name for name in (*plan(), *_later_checks()) if name in names]


@cache
def _later_checks() -> list[str]:
    """The checks that no step waits for."""
    priorities = {
        check.name: int(each.op.tags.get("dagster/priority", 0))
        for each in definitions()
        if not each.keys
        for check in each.check_specs
        if check.name not in LAKE_SCHEMA
    }
    return sorted(priorities, key=lambda name: -priorities[name])
