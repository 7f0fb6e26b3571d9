"""The sensor that starts a pass when a file lands, and a publication when the marts are behind.

It works out what is due from landing, the lake's commits and Dagster's runs. It requests the jobs `book` and
`publish` of `defs/jobs.py`, which materialize the assets in `defs/assets/`.
"""

import hashlib
import time
from itertools import takewhile

import dagster as dg

from novapay_assets.defs import graph, jobs
from novapay_assets.defs.launcher import POLL_SECONDS, WARM
from novapay_assets.defs.liveness import TAGS, live_runs
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.sensors import backoff, ui_state
from novapay_assets.formatting import counted
from novapay_assets.marts import publication
from novapay_assets.pipeline.all_checks import failing_checks
from novapay_assets.pipeline.checks.booking import check_home_and_find_work
from novapay_assets.pipeline.work import DueWork
from novapay_assets.settings import Home

_SIGNATURE = ".dagster/novapay_work"
_NO_PASS = (jobs.publish.name, jobs.timed_checks.name)
_FIRST_BACKOFF_SECONDS = 15
_LONGEST_BACKOFF_SECONDS = 900
# Listing more files than this, or a bucket, is too expensive to do every second.
_FEW_FILES = 5000
# The next tick may be 5 s away. Most passes end well within that, so a tick waits for a running one.
_WAIT_FOR_PASS_SECONDS = 4
_LONG_PASS_SECONDS = 20


def _seconds_to_wait(instance: dg.DagsterInstance, job: str, signature: str, interval: float = 0) -> float:
    """Returns how long the job must wait. The delay doubles with each failure on the same work."""
    recent = instance.get_run_records(dg.RunsFilter(job_name=job, tags=TAGS), limit=8)
    if not recent:
        return 0
    failures = len(
        list(
            takewhile(
                lambda r: not r.dagster_run.is_success and r.dagster_run.tags.get(_SIGNATURE) == signature,
                recent,
            )
        )
    )
    delay = min(_FIRST_BACKOFF_SECONDS * 2 ** (failures - 1), _LONGEST_BACKOFF_SECONDS) if failures else 0
    passed = time.time() - (recent[0].end_time or recent[0].update_timestamp.timestamp())
    # A run that ended on a clock that ran ahead must not hold up the next.
    return max(delay, interval) - passed if passed >= 0 else 0


def _worker_for(job: str, home: Home) -> str:
    """Returns a hash of the job's engine. A process has one engine, so another needs another worker."""
    engine = "embedded" if job == jobs.publish.name else repr((home.settings.engine, home.settings.spark))
    return hashlib.sha256(engine.encode()).hexdigest()[:12]


def _poll_seconds(work: DueWork) -> str:
    is_cheap = "://" not in work.home.landing + work.home.lake and len(work.files.listed) <= _FEW_FILES
    return "0.25" if is_cheap else "5"


def _live_jobs(instance: dg.DagsterInstance) -> set[str]:
    """Returns the jobs that may not start now. It first waits a moment for a pass that has just begun."""
    deadline = time.monotonic() + _WAIT_FOR_PASS_SECONDS
    while True:
        runs = live_runs(instance)
        live = {each.dagster_run.job_name for each in runs}
        if jobs.chain.name in live:
            live.add(jobs.publish.name)
        # Any other run of the lake's assets, such as one from the UI, is a pass too.
        passes = [each for each in runs if each.dagster_run.job_name not in _NO_PASS]
        if not passes:
            return live
        age = time.time() - passes[0].create_timestamp.timestamp()
        if age > _LONG_PASS_SECONDS or time.monotonic() > deadline:
            return live | {jobs.book.name}
        time.sleep(0.1)


def _why_idle(work: DueWork) -> str:
    if unpaired := work.files.unpaired:
        files = counted(len(unpaired), "file")
        return f"Waiting for the manifest or the data of {files}, such as {unpaired[0]}."
    failing = failing_checks(work.lake) if work.lake else []
    return f"Nothing new in {work.home.landing}." + (
        f" Failing checks: {', '.join(failing)}." if failing else ""
    )


@dg.sensor(
    description="Starts a pass when a file lands or a batch is unfinished, and then publishes the marts. "
    "An idle tick names the checks that are failing.",
    jobs=[jobs.book, jobs.publish],
    # Where the daemon polls every 5 seconds, asking for 5 would often make it 10.
    minimum_interval_seconds=1,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def new_files(context: dg.SensorEvaluationContext, novapay: HomeResource) -> dg.SensorResult:
    instance = context.instance
    # The hash is taken first, so that a file that lands during this tick changes the next one.
    state = backoff.state_hash(instance, novapay)
    if reason := backoff.still_idle(context.cursor, state):
        return dg.SensorResult(skip_reason=reason)
    live = _live_jobs(instance)
    can_book, work = check_home_and_find_work(novapay.open)
    # A pass that is under way, or about to be, reports the other checks itself.
    is_quiet = work and not work.reason and jobs.book.name not in live
    checks = list(ui_state.changed_checks(instance, novapay, can_book, work if is_quiet else None))
    if not work:
        return dg.SensorResult(skip_reason=can_book.summary, asset_events=checks)

    # Publication has runs of its own, so that no file waits for the marts of the one before.
    to_book = work.reason
    to_publish = f"batch {work.published + 1} is unpublished" if work.published < work.head else ""
    ui_hash = ui_state.state_hash(instance, work)
    is_ui_checked = backoff.still_idle(context.cursor, ui_hash)
    if work.head and not (to_book or live or is_ui_checked):
        to_book = ui_state.why_behind(instance, graph.steps_by_asset(), work)
        to_publish = to_publish or ui_state.why_behind(instance, [publication.NAME], work)
    bigquery = work.home.settings.bigquery
    wanted = []
    if to_book:
        wanted.append((jobs.book.name, to_book, work.signature, 0.0))
    if to_publish:
        interval = bigquery.min_interval_seconds if bigquery.project else 0
        wanted.append((jobs.publish.name, to_publish, "publication", interval))

    requests, skips = [], []
    for job, reason, signature, interval in wanted:
        if job in live:
            skips.append(f"Waiting for the running {job} job: {reason}.")
        elif (wait := _seconds_to_wait(instance, job, signature, interval)) > 0:
            skips.append(f"Next {job} run in {wait:.0f} s, after a failure or to spare a quota: {reason}.")
        else:
            tags = {
                _SIGNATURE: signature,
                WARM: _worker_for(job, work.home),
                POLL_SECONDS: _poll_seconds(work),
            }
            requests.append(dg.RunRequest(job_name=job, tags=tags))
    skipped = None if requests else " ".join(skips) or _why_idle(work)
    is_idle = not (wanted or live)
    cursor = backoff.cursor(state or ui_hash, skipped) if skipped and is_idle and not is_ui_checked else None
    return dg.SensorResult(requests, skipped, cursor, asset_events=checks)
