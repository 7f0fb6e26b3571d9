"""Reads the state of a home for `novapay status` and the report: the books, checks, cases and latency."""

from dataclasses import dataclass

import pyarrow as pa

from novapay_assets.books.audit import reconciliation
from novapay_assets.books.audit.outcomes import count_outcomes
from novapay_assets.checks.findings import Finding
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import FILES
from novapay_assets.pipeline.all_checks import current_findings
from novapay_assets.pipeline.work import DueWork, find_work
from novapay_assets.report import latency
from novapay_assets.risk.cases import queue
from novapay_assets.settings import Home


@dataclass(frozen=True)
class Status:
    work: DueWork
    received: int
    outcomes: dict[str, int]
    findings: dict[str, Finding]
    # A row for each transaction of an open case.
    open_alerts: pa.Table
    recent_files: list[Row]


def _reconciled(snapshot: Snapshot, received: int, accounted: int) -> Finding:
    """Returns the state of the reconciliation, from counts and commits. The check itself needs a pass."""
    commit_log = snapshot.commit_log
    if received != accounted:
        summary = f"{received:,} records were received, and {accounted:,} have an outcome"
        return Finding(False, summary, "error", remedy="`novapay verify` shows the rows that differ.")
    if commit_log.lake.exists and not reconciliation.is_trusted(commit_log.lake):
        summary = "the lake failed reconciliation, or something else has written to it since"
        return Finding(False, summary, "error", remedy="`novapay run` reconciles it again.")
    reconciled = commit_log.cursor(reconciliation.STEP.name)
    return Finding(
        reconciled == commit_log.cursor("silver"), f"up to batch {reconciled}", remedy="Run `novapay run`."
    )


def read_status(home: Home, snapshot: Snapshot) -> Status:
    commit_log = snapshot.commit_log
    commit_log.lake.assert_intact()
    ingested = [("kind", "=", "transactions"), ("batch", "<=", snapshot.batch)]
    received = sum(commit_log.lake.arrow(FILES, ["records"], ingested)["records"].to_pylist())
    outcomes = count_outcomes(snapshot)
    reconciled = _reconciled(snapshot, received, sum(outcomes.values()))
    return Status(
        work=find_work(home),
        received=received,
        outcomes=outcomes,
        findings={reconciliation.STEP.name: reconciled} | current_findings(home, commit_log),
        open_alerts=queue.open_alerts(snapshot),
        recent_files=latency.recent_files(home, snapshot),
    )
