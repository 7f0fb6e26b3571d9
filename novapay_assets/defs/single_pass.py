"""Runs the `chain` job once, in this process, for `novapay run`."""

import os
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from novapay_assets.books.checks.reconciliation import daily_audit
from novapay_assets.checks.findings import Finding
from novapay_assets.defs import graph, jobs
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.results import finding_of
from novapay_assets.notifications.hooks import flush
from novapay_assets.pipeline.checks.booking import can_book
from novapay_assets.risk.checks.policy import policy_valid
from novapay_assets.settings import Home


@dataclass
class Outcome:
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    exit_code: int = 0


def _values(metadata: Any) -> dict[str, Any]:
    return {name: entry.value for name, entry in metadata.items()}


def _bigquery(home: Home) -> object:
    if not home.settings.bigquery.project:
        return dg.ResourceDefinition.none_resource()
    from novapay_assets.defs.bigquery import MartsBigQueryResource

    return MartsBigQueryResource()


def run_once(home: Home) -> Outcome:
    resources = {"novapay": HomeResource(path=str(home.path)), "novapay_bigquery": _bigquery(home)}
    # No step passes a value to another, and Dagster's default I/O manager is slow to import.
    resources["io_manager"] = dg.mem_io_manager
    result = (
        dg.Definitions(assets=graph.definitions(), jobs=[jobs.chain], resources=resources)
        .resolve_job_def(jobs.chain.name)
        .execute_in_process(
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            raise_on_error=bool(os.environ.get("NOVAPAY_DEBUG")),
        )
    )
    flush(home.path)
    outcome = Outcome()
    for event in result.get_asset_materialization_events():
        outcome.figures[event.materialization.asset_key.to_user_string()] = _values(
            event.materialization.metadata
        )
    for check in result.get_asset_check_evaluations():
        outcome.findings[check.check_name] = finding_of(check)
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        stated = failure.user_failure_data
        # A blocking check's finding already says why it failed.
        if failure.error and failure.error.cls_name == "DagsterAssetCheckFailedError":
            continue
        outcome.errors.append((stated and stated.description) or failure.error_display_string.splitlines()[0])
        outcome.exit_code = max(
            outcome.exit_code, _values(stated.metadata).get("exit_code", 1) if stated else 1
        )

    # If several steps fail with the same error, it is shown once.
    outcome.errors = list(dict.fromkeys(outcome.errors))
    refused = outcome.figures.get("bronze", {}).get("files_refused")
    failed = {name for name, finding in outcome.findings.items() if not finding.passed}
    if not result.success or refused or failed & {policy_valid.name, can_book.name, daily_audit.name}:
        outcome.exit_code = max(outcome.exit_code, 1)
    return outcome
