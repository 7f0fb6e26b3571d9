"""Measures the time and the peak memory of a command, including the processes that it starts."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.peak_gb:.2f} GB"


def measure(command, **env):
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, env=os.environ | env, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - started
        if process.returncode:
            output.seek(0)
            raise SystemExit(f"{command} failed:\n{output.read().decode()[-2000:]}")
    return Cost(seconds, peak / 1e9)


def median(costs):
    costs = list(costs)
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_gb for cost in costs))
