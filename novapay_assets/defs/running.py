"""What the body of each asset and check calls: it runs the task of that name, and reports it."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from novapay_assets.defs import graph, notifications, results
from novapay_assets.defs.liveness import Context, at_work, is_ours
from novapay_assets.defs.resources import HomeResource, plain_failures
from novapay_assets.lake.findings import Finding
from novapay_assets.pipeline.steps import LATE_STEPS
from novapay_assets.pipeline.tasks import UPKEEP, Progress, Task
from novapay_assets.settings import Home

# Dagster's host answers this check, wherever the pass runs.
CAN_BOOK = "can_book"


def _task(context: Context, name: str) -> Task:
    is_asset = name in graph.steps_by_asset()
    reported = results.reported_version(context.instance, name) if is_asset else None
    return Task(name, graph.plan().get(name, []), reported)


def selected_names(context: Context) -> set[str | None]:
    """Those of the steps and checks that the whole run takes."""
    selected = context.job_def.asset_layer.asset_graph
    steps = {graph.steps_by_asset().get(key.to_user_string()) for key in selected.materializable_asset_keys}
    return steps | {key.name for key in selected.asset_check_keys}


def _run(context: Context, novapay: HomeResource, name: str) -> Progress | Finding:
    runner, selected = novapay.runner(), selected_names(context)
    names = graph.in_order(selected - {CAN_BOOK})
    # Checks that only read are not worth a job's minute. Alone, they read the lake from here.
    if runner.home.settings.engine == "databricks" and any(Task(each).writes for each in names):
        from novapay_assets.defs.databricks import run_in_job

        result = run_in_job(context, runner.home, name, (_task(context, each) for each in names))
        return result or runner.run(_task(context, name))
    is_whole_pass = is_ours(context.run) and selected >= {*graph.plan(), UPKEEP}
    # Another run may have long steps of its own between ours.
    return runner.run(_task(context, name), keep_lock=is_whole_pass and _is_lock_kept(runner.home, name))


def _is_lock_kept(home: Home, after: str) -> bool:
    """From bronze to the scores. A lease is kept to the end, since it can be written only once a second."""
    if "://" in home.lake:
        return after != UPKEEP
    return after in [step for step in graph.plan() if step not in LATE_STEPS][:-1]


@contextmanager
def working(
    context: Context, novapay: HomeResource, activity: "notifications.Activity", check: str = ""
) -> Iterator[None]:
    """Shows the sensor that the run is alive, words a failure plainly, and tells it."""
    with at_work(context), notifications.telling_failure(novapay, activity, check), plain_failures():
        yield


def advance(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Takes the asset's step through the batches that it has not committed."""
    step = graph.steps_by_asset()[next(iter(context.selected_asset_keys)).to_user_string()]
    with working(context, novapay, "pass"):
        progress = _run(context, novapay, step)
    assert isinstance(progress, Progress)
    if results.has_done_nothing(context, progress):
        return
    for asset in progress.figures:
        if dg.AssetKey(asset) in context.selected_asset_keys:
            yield results.materialized(context.instance, asset, progress)
        elif results.reported_version(context.instance, asset) != progress.data_version:
            _report_unselected(context, asset, progress)


def _report_unselected(context: dg.AssetExecutionContext, asset: str, progress: Progress) -> None:
    """The step has written this asset too, though the run has neither it nor its checks."""
    metadata = results.metadata_of(context.instance, asset, progress)
    tags = {"dagster/data_version": progress.data_version}
    context.log_event(dg.AssetMaterialization(asset, metadata=metadata, tags=tags))
    # The UI hides the checks of earlier materializations. A failure must show until its check runs again.
    for answer in results.last_answers(context.instance, graph.checks_of({asset})).values():
        if answer and not answer.passed:
            context.log_event(results.evaluation(answer.asset_check_key, results.finding_of(answer)))


def evaluate(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Runs the check of this name."""
    (name,) = (key.name for key in context.selected_asset_check_keys)
    is_step = name in graph.plan()
    with working(context, novapay, "pass" if is_step else "checks", "" if is_step else name):
        finding = _run(context, novapay, name)
    assert isinstance(finding, Finding)
    notifications.tell_finding(novapay, name, finding)
    return dg.AssetCheckResult(**results.checked(finding))
