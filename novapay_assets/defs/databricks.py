"""A pass as one Databricks job, through Pipes. Only then is dagster-databricks imported."""

import warnings
from collections.abc import Collection, Iterator
from itertools import chain

import dagster as dg
from dagster_databricks.pipes import (
    PipesUnityCatalogVolumesContextInjector,
    PipesUnityCatalogVolumesMessageReader,
)
from databricks.sdk.service.jobs import RunResultState

from novapay_assets.errors import NovapayError, UsageError
from novapay_assets.pipeline.chain import Checked, Materialized
from novapay_assets.pipeline.databricks import job
from novapay_assets.pipeline.databricks.workspace import Workspace
from novapay_assets.settings import Home

# Pipes warns of its own use of this, which no user can act on.
warnings.filterwarnings("ignore", ".*PipesMessageReader.expected_writer_count")


def run_as_job(
    context: dg.AssetExecutionContext, home: Home, assets: Collection[str], checks: Collection[str]
) -> Iterator[Materialized | Checked]:
    """What `run_pass` gave there. A job that did not end well gives its checks, and no asset."""
    workspace, order = Workspace(home), job.order_for(home, assets, checks)
    workspace.require_deployed()
    workspace.share_secrets(order["secrets"])
    client, volume = workspace.client, workspace.volume
    injector = PipesUnityCatalogVolumesContextInjector(client=client, volume_path=volume)
    reader = PipesUnityCatalogVolumesMessageReader(
        client=client, volume_path=volume, interval=2, include_stdio_in_messages=False
    )
    # Not the Pipes clients' `run`: it drops what a failed job reported, and returns as usual when cancelled.
    with workspace.using_volume(), dg.open_pipes_session(context, injector, reader, order) as session:
        arguments = list(chain(*session.get_bootstrap_cli_arguments().items()))
        run = workspace.run(f"NOVAPAY pass, Dagster run {context.run.run_id}", arguments)

    answers = session.get_custom_messages()
    events = [job.event_of(answer["event"]) for answer in answers if "event" in answer]
    end = next((answer["end"] for answer in answers if "end" in answer), None)
    result = run.state.result_state if run.state else None
    if end == {} and result == RunResultState.SUCCESS:
        for event in events:
            if isinstance(event, Materialized) and run.run_page_url:
                event.figures["databricks_run"] = run.run_page_url
            yield event
        return

    yield from (event for event in events if isinstance(event, Checked))
    if end:
        raise (UsageError if end["exit_code"] == UsageError.exit_code else NovapayError)(end["error"])
    ending = "ended without reporting a pass" if result == RunResultState.SUCCESS else "did not succeed"
    raise NovapayError(
        f"Databricks run {run.run_id} {ending} ({result.value if result else 'no result'}): "
        f"{workspace.why_failed(run) or 'it gave no cause'}. Nothing committed was lost, and the next pass "
        f"carries on from there. Its log is at {run.run_page_url}"
    )
