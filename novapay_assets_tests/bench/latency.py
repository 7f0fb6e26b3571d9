"""Measures the time from a file's arrival to its committed score, under `novapay dev`."""

import random
import statistics
import time
from dataclasses import dataclass

from novapay_assets.lake.clock import now
from novapay_assets.pipeline.work import find_work
from novapay_assets.simulator import Live
from novapay_assets_tests.bench.homes import run
from novapay_assets_tests.bench.stages import by_stage
from novapay_assets_tests.daemon import eventually, serving
from novapay_assets_tests.site import NOVAPAY

DELAYS = """
select (unix_micros(b.started_at) - unix_micros(f.arrived_at)) / 1e6,
       (unix_micros(c.finished_at) - unix_micros(f.arrived_at)) / 1e6
from files f join batches b on b.batch = f.batch join commits c on c.batch = f.batch
where c.step = 'risk_scores' and f.kind = 'transactions' and f.batch > {after}
"""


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


def file_to_score(site, files):
    live, pauses = Live(site.home), random.Random(0)
    live.prepare(now())
    run(site)
    after = find_work(site.home).head
    with serving([NOVAPAY, "dev"], site):
        for _ in range(files):
            # Files land at any point in the sensor's cycle, sometimes during the previous file's run.
            time.sleep(pauses.uniform(0, 10))
            live.drop(200)
        time.sleep(15)
        eventually(lambda: not find_work(site.home).reason)
    to_batch, to_score = zip(*site.sql(DELAYS.format(after=after)), strict=True)
    assert len(to_score) == files
    ranked = sorted(map(float, to_score))
    batches = find_work(site.home).head - after
    return Latency(
        statistics.median(ranked),
        ranked[-(-95 * files // 100) - 1],
        ranked[-1],
        float(statistics.median(to_batch)),
        {stage: seconds / batches for stage, seconds in by_stage(site, after).items()},
    )
