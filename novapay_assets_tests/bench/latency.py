"""Measures the time from a file's arrival to its committed score, under `novapay dev`."""

import random
import statistics
import time
from contextlib import nullcontext
from dataclasses import dataclass

from novapay_assets.lake.clock import now
from novapay_assets.simulator import Live
from novapay_assets_tests.bench.homes import run
from novapay_assets_tests.bench.stages import UP_TO_SCORES, by_stage, last_batch, stored
from novapay_assets_tests.daemon import eventually, serving
from novapay_assets_tests.site import NOVAPAY


@dataclass(frozen=True)
class Latency:
    p50: float
    p95: float
    worst: float
    to_batch_p50: float
    # The mean seconds that a batch spends in each stage.
    stages: dict

    def __str__(self):
        median = f"median {self.p50:.1f}, of which {self.to_batch_p50:.1f} before its batch"
        return f"p95 {self.p95:.1f} s ({median}; worst {self.worst:.1f})"


def _delays(site, after):
    """Yields the seconds from each file's arrival to the start of its batch, and to its scores."""
    started = dict(stored(site, "batches", "batch", "started_at"))
    commits = stored(site, "commits", "step", "batch", "finished_at")
    scored = {batch: at for step, batch, at in commits if step == "risk_scores"}
    for kind, batch, arrived in stored(site, "files", "kind", "batch", "arrived_at"):
        if kind == "transactions" and batch > after:
            yield (started[batch] - arrived).total_seconds(), (scored[batch] - arrived).total_seconds()


def file_to_score(site, files, apart=(0, 10), novapay=NOVAPAY, options=(), meanwhile=nullcontext):
    """Lands files at random intervals within `apart`, once a first one has started the workers."""
    live, pauses = Live(site.home), random.Random(0)
    live.prepare(now())
    run(site, novapay)

    def wait_for_the_marts():
        time.sleep(5)
        eventually(lambda: last_batch(site, "bigquery_marts") == last_batch(site), 900)

    with serving([novapay, "dev", *options], site):
        before = last_batch(site)
        live.drop(200)
        eventually(lambda: last_batch(site) > before)
        wait_for_the_marts()
        after = last_batch(site)
        with meanwhile():
            for _ in range(files):
                time.sleep(pauses.uniform(*apart))
                live.drop(200)
        wait_for_the_marts()
    to_batch, to_score = zip(*_delays(site, after), strict=True)
    assert len(to_score) == files
    ranked, batches = sorted(to_score), last_batch(site) - after
    return Latency(
        statistics.median(ranked),
        ranked[-(-95 * files // 100) - 1],
        ranked[-1],
        statistics.median(to_batch),
        {stage: seconds / batches for stage, seconds in by_stage(site, after, UP_TO_SCORES).items()},
    )
