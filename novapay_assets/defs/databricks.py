"""Runs a pass as one Databricks job, through Dagster Pipes. It is imported only for that engine."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import dagster as dg
from dagster_databricks.pipes import (
    PipesUnityCatalogVolumesContextInjector,
    PipesUnityCatalogVolumesMessageReader,
)
from databricks.sdk.service.jobs import RunResultState

from novapay_assets.checks.findings import Finding
from novapay_assets.defs.liveness import Context
from novapay_assets.errors import NovapayError, UsageError
from novapay_assets.lake.storage import state_cache
from novapay_assets.lake.storage.folders import LocalFolder
from novapay_assets.pipeline.databricks import job
from novapay_assets.pipeline.databricks.workspace import Workspace
from novapay_assets.pipeline.runner import Progress, Task
from novapay_assets.settings import Home

_LAST_JOB = "databricks-job"

# Pipes warns of its own use of this, which no user can act on.
warnings.filterwarnings("ignore", ".*PipesMessageReader.expected_writer_count")


def _submit(context: Context, home: Home, tasks: Sequence[Task]) -> dict[str, Any]:
    """Runs the job to its end. Returns the results of the tasks that ran, and the error that stopped it."""
    workspace, order = Workspace(home), job.order_for(home, tasks)
    workspace.require_deployed()
    workspace.share_secrets(order["secrets"])
    client, volume = workspace.client, workspace.volume
    injector = PipesUnityCatalogVolumesContextInjector(client=client, volume_path=volume)
    reader = PipesUnityCatalogVolumesMessageReader(
        client=client, volume_path=volume, interval=2, include_stdio_in_messages=False
    )
    # The Pipes clients' own `run` would drop what a failed job reported, and would not notice a cancellation.
    with (
        workspace.using_volume(),
        dg.open_pipes_session(context.op_execution_context, injector, reader, order) as session,
    ):
        arguments = list(chain(*session.get_bootstrap_cli_arguments().items()))
        run = workspace.run(f"NOVAPAY pass, Dagster run {context.run.run_id}", arguments)

    answers = session.get_custom_messages()
    end = next((answer["end"] for answer in answers if "end" in answer), None)
    result = run.state.result_state if run.state else None
    if not (end or (end == {} and result == RunResultState.SUCCESS)):
        ending = "ended without reporting a pass" if result == RunResultState.SUCCESS else "did not succeed"
        cause = (
            f"Databricks run {run.run_id} {ending} ({result.value if result else 'no result'}): "
            f"{workspace.why_failed(run) or 'it gave no cause'}. Nothing committed was lost, and the next "
            f"pass carries on from there. Its log is at {run.run_page_url}"
        )
        end = {"error": cause, "exit_code": 1}
    results = {answer["task"]: answer["result"] for answer in answers if "task" in answer}
    return {"run": context.run.run_id, "url": run.run_page_url, "results": results, "end": end}


def run_in_job(context: Context, home: Home, task: Task, tasks: Iterable[Task]) -> Progress | Finding | None:
    """Returns the result of `task`. The run's first step submits one job that does all of its `tasks`.

    If the job stopped before a check that only reads, this returns None, and the check can run here.
    """
    # The job's report is kept in a file, since each step may run in a process of its own.
    folder = LocalFolder(str(home.path))
    report = state_cache.read(folder, _LAST_JOB)
    if report.get("run") != context.run.run_id:
        report = _submit(context, home, list(tasks))
        state_cache.save(folder, _LAST_JOB, report)
    if task.name in report["results"]:
        result = job.result_of(report["results"][task.name])
        for figures in result.figures.values() if isinstance(result, Progress) and report["url"] else ():
            figures["databricks_run"] = report["url"]
        return result
    if not task.writes:
        return None
    end = report["end"] or {"error": "The job stopped, as the lake failed reconciliation.", "exit_code": 1}
    raise (UsageError if end["exit_code"] == UsageError.exit_code else NovapayError)(end["error"])
