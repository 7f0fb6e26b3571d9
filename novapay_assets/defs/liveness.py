"""Which runs are alive. After `kill -9`, Dagster leaves a run STARTED for ever."""

import os
import socket
import time

import dagster as dg
import psutil

_PROCESS = ".dagster/novapay_process"
# A run that has not reached its first step by then never will.
_START_SECONDS = 120
_UNFINISHED = [
    *(dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING),
    *(dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING),
]


def _identity(pid: int) -> str | None:
    """With its start time, as a process id is used again."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return f"{socket.gethostname()} {pid} {process.create_time() - psutil.boot_time():.1f}"
    except psutil.NoSuchProcess:
        return None


def tag_process(instance: dg.DagsterInstance, run_id: str, pid: int) -> None:
    identity = _identity(pid) or f"{socket.gethostname()} {pid} gone"
    instance.add_run_tags(run_id, {_PROCESS: f"{run_id} {identity}"})


def _mark(run: dg.DagsterRun) -> str | None:
    """A re-execution inherits its parent's tags, and is not in that process."""
    run_id, _, identity = run.tags.get(_PROCESS, "").partition(" ")
    return identity if run_id == run.run_id else None


def mark_process(context: dg.AssetExecutionContext) -> None:
    tag_process(context.instance, context.run.run_id, os.getpid())


def marked_process(run: dg.DagsterRun) -> psutil.Process | None:
    """The run's process, if it is alive on this host."""
    if not (marked := _mark(run)):
        return None
    pid = int(marked.split()[1])
    return psutil.Process(pid) if _identity(pid) == marked else None


def _is_gone(record: dg.RunRecord) -> bool:
    run = record.dagster_run
    if marked := _mark(run):
        # Another host's process cannot be seen from here. The writer's lock still keeps two passes apart.
        return marked.split()[0] == socket.gethostname() and not marked_process(run)
    waits = run.status == dg.DagsterRunStatus.QUEUED
    return not waits and time.time() - record.update_timestamp.timestamp() > _START_SECONDS


def live_runs(instance: dg.DagsterInstance, job_names: set[str]) -> list[dg.RunRecord]:
    """The jobs' unfinished runs. One whose process is gone is reported failed, which frees its slot."""
    live = []
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        if run.job_name not in job_names and _PROCESS not in run.tags:
            continue
        if _is_gone(record):
            instance.report_run_failed(run, "Its process is gone. The next pass carries on where it stopped.")
        else:
            live.append(record)
    return live
