"""Which runs are at work on the lake. After `kill -9`, Dagster leaves a run STARTED for ever."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import dagster as dg
import psutil

Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext
# Tells the runs of our jobs from those of a namesake in the same Dagster instance.
TAGS = {"product": "novapay"}
CHAIN, BOOK, PUBLISH, TIMED_CHECKS = _JOBS = "chain", "book", "publish", "timed_checks"
_PROCESS = ".dagster/novapay_process"
# Holds the run's id while one of our steps is running. The run may have other people's steps too.
_AT_WORK = ".dagster/novapay_at_work"
# Our jobs reach their first step within moments of starting.
_START_SECONDS = 120
# A launcher may have to start a machine first.
_LAUNCH_SECONDS = 3600
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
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


def _run_process(instance: dg.DagsterInstance, run_id: str) -> int | None:
    """The process that started the run, if it is this one or one above it. A step may have its own."""
    starts = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.RUN_START).records
    event = starts[-1].event_log_entry.dagster_event if starts else None
    this = psutil.Process()
    return next((each.pid for each in (this, *this.parents()) if event and each.pid == event.pid), None)


def is_ours(run: dg.DagsterRun) -> bool:
    return TAGS.items() <= run.tags.items() and run.job_name in _JOBS


@lru_cache(1)
def _mark_once(instance: dg.DagsterInstance, run_id: str) -> None:
    if pid := _run_process(instance, run_id):
        tag_process(instance, run_id, pid)


@contextmanager
def at_work(context: Context) -> Iterator[None]:
    """Shows the sensor that this run is using the lake, and by which process it lives."""
    instance, run_id = context.instance, context.run.run_id
    _mark_once(instance, run_id)
    if is_ours(context.run):
        yield
        return
    instance.add_run_tags(run_id, {_AT_WORK: run_id})
    try:
        yield
    finally:
        instance.add_run_tags(run_id, {_AT_WORK: "no"})


def marked_process(run: dg.DagsterRun) -> psutil.Process | None:
    """The run's process, if it is alive on this host."""
    if not (marked := _mark(run)):
        return None
    pid = int(marked.split()[1])
    return psutil.Process(pid) if _identity(pid) == marked else None


def _is_dead(run: dg.DagsterRun) -> bool:
    # Another host's process cannot be seen from here. The writer's lock still keeps two passes apart.
    marked = _mark(run)
    return bool(marked and marked.split()[0] == socket.gethostname() and not marked_process(run))


def _seconds_stuck(record: dg.RunRecord) -> float:
    """How long it has been out of the queue without reaching a step."""
    if _mark(record.dagster_run) or record.dagster_run.status == dg.DagsterRunStatus.QUEUED:
        return 0
    return abs(time.time() - record.update_timestamp.timestamp())


def live_runs(instance: dg.DagsterInstance) -> list[dg.RunRecord]:
    """The unfinished runs of our jobs, and any other that is in one of our steps.

    One whose process is gone is reported failed, which frees its slot.
    """
    live = []
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        ours = is_ours(run)
        stuck = _seconds_stuck(record) if ours else 0
        # A run that is only slow to launch may yet start. It is left alone, and no file waits for it.
        patience = _START_SECONDS if run.status == dg.DagsterRunStatus.STARTED else _LAUNCH_SECONDS
        if _is_dead(run) or (ours and stuck > patience):
            instance.report_run_failed(run, "Its process is gone. The next pass carries on where it stopped.")
        elif (ours and stuck <= _START_SECONDS) or run.tags.get(_AT_WORK) == run.run_id:
            live.append(record)
    return live
