"""Hands the sensor's runs to warm workers: a process and an engine take longer to start than a pass.

Each job has its worker, and the runs stay ordinary Dagster runs. If a worker dies, its run is reported
failed and another starts. Only this package uses private names of Dagster, which is pinned for that reason.
"""

import json
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import ClassVar, NamedTuple

from dagster import DefaultRunLauncher, serialize_value
from dagster._core.launcher import LaunchRunContext
from dagster._daemon import sensor as sensor_daemon

from novapay_assets.defs.liveness import marked_process, tag_process

# The tag of a run that a worker should execute. Its value identifies the engine that the worker must have.
WARM = ".dagster/novapay_warm"
# A tag of the same run, which says how long the daemon should pause between polls of the sensors.
POLL_SECONDS = ".dagster/novapay_look_seconds"


class _Worker(NamedTuple):
    process: "subprocess.Popen[bytes]"
    engine: str


def _set_pace(seconds: str | None) -> None:
    """Sets the daemon's polling interval, for which Dagster has no setting. Sensors keep their minimum."""
    if seconds:
        sensor_daemon.MIN_INTERVAL_LOOP_TIME = float(seconds)  # type: ignore[assignment]


class WarmLauncher(DefaultRunLauncher):
    _workers: ClassVar[dict[str, _Worker]] = {}
    _handing_over = threading.Lock()

    def launch_run(self, context: LaunchRunContext) -> None:
        run, origin = context.dagster_run, context.job_code_origin
        if (
            WARM not in run.tags
            or run.parent_run_id
            or not origin
            or origin.executable_path != sys.executable
        ):
            return super().launch_run(context)
        _set_pace(run.tags.get(POLL_SECONDS))
        order = json.dumps([serialize_value(self._instance.get_ref()), run.run_id]).encode() + b"\n"
        with self._handing_over:
            worker = self._worker_of(run.job_name, run.tags[WARM])
            tag_process(self._instance, run.run_id, worker.pid)
            assert worker.stdin
            # A worker that has just died leaves a run whose process is gone, which the sensor clears.
            with suppress(BrokenPipeError):
                worker.stdin.write(order)
        return None

    def _worker_of(self, job: str, engine: str) -> "subprocess.Popen[bytes]":
        if last := self._workers.get(job):
            if last.engine == engine and last.process.poll() is None:
                return last.process
            assert last.process.stdin
            last.process.stdin.close()
        # The worker ends when this process does, because its input is then closed.
        command = [sys.executable, "-m", "novapay_assets.defs.launcher.worker", job]
        self._workers[job] = _Worker(subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0), engine)
        return self._workers[job].process

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if not run or WARM not in run.tags or run.parent_run_id or not (worker := marked_process(run)):
            return super().terminate(run_id)
        if run.is_finished:
            return False
        self._instance.report_run_canceling(run)
        worker.send_signal(signal.SIGINT)
        return True
