"""The jobs, and the schedule. Each runs in one process, so that its steps share an engine."""

from typing import Any

import dagster as dg

from novapay_assets.defs import specs
from novapay_assets.pipeline.checks import CHECKS

# Tells our runs from those of a namesake job in the same Dagster instance.
TAGS = {"product": "novapay"}
_LAKE = dg.AssetSelection.assets(*(spec.key for spec in specs.LAKE))
_MARTS = dg.AssetSelection.assets(specs.MARTS.key)
_TIMED = dg.AssetSelection.checks(
    *(dg.AssetCheckKey(dg.AssetKey(c.asset), c.name) for c in CHECKS if c.timed)
)


def _job(name: str, selection: dg.AssetSelection, description: str) -> Any:
    return dg.define_asset_job(
        name, selection, description=description, executor_def=dg.in_process_executor, tags=TAGS
    )


chain = _job("chain", _LAKE | _MARTS, "One pass, from landing to the marts.")
book = _job("book", _LAKE, "One pass, from landing to scores. It waits for no publication.")
publish = _job("publish", _MARTS, "Publishes the marts.")
timed_checks = _job("timed_checks", _TIMED, "The checks that time alone can break.")
ALL = (chain, book, publish, timed_checks)

hourly_checks = dg.ScheduleDefinition(
    name="hourly_checks",
    job=timed_checks,
    cron_schedule="17 * * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="A file sensor is silent when files stop, while a backlog goes on ageing.",
)
