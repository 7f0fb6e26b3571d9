"""The jobs, and the schedule. Each runs in one process, so that its steps share an engine."""

from typing import Any

import dagster as dg

from novapay_assets.defs import graph
from novapay_assets.defs.assets import bank, books, ingestion, marts, risk, settlement
from novapay_assets.defs.liveness import BOOK, CHAIN, PUBLISH, TAGS, TIMED_CHECKS

_LAKE = dg.AssetSelection.assets(*graph.steps_by_asset())
_MARTS = dg.AssetSelection.assets(marts.bigquery_marts)
# These change with time alone: a backlog ages, a feed falls silent, and an event's day ends.
_TIMED = dg.AssetSelection.checks(
    ingestion.feed_silence,
    ingestion.new_fields,
    ingestion.vanished_fields,
    books.closed_periods,
    books.quarantine_age,
    books.quarantine_share,
    books.decisions_applied,
    settlement.sales_settled,
    bank.payouts_arrive,
    risk.policy_valid,
)


def _job(name: str, selection: dg.AssetSelection, description: str) -> Any:
    return dg.define_asset_job(
        name, selection, description=description, executor_def=dg.in_process_executor, tags=TAGS
    )


chain = _job(CHAIN, _LAKE | _MARTS, "One pass, from landing to the marts.")
book = _job(BOOK, _LAKE, "One pass, from landing to scores. It waits for no publication.")
publish = _job(PUBLISH, _MARTS, "Publishes the marts.")
timed_checks = _job(TIMED_CHECKS, _TIMED, "The checks that time alone can change.")
ALL = (chain, book, publish, timed_checks)

hourly_checks = dg.ScheduleDefinition(
    name="hourly_checks",
    job=timed_checks,
    cron_schedule="17 * * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="A file sensor is silent when files stop, while a backlog goes on ageing.",
)
