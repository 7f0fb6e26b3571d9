"""Where a home stands: the books, the backlog, the checks, the alerts and the latency."""

from dataclasses import dataclass

from novapay_assets.lake import tables
from novapay_assets.lake.frames import Row
from novapay_assets.settings import Home
from novapay_assets.steps import reconciliation
from novapay_assets.steps.checks import CHECKS
from novapay_assets.steps.checks.check import Finding, Scene
from novapay_assets.steps.known import Known
from novapay_assets.steps.work import Work, find_work
from novapay_assets.tools import recent
from novapay_assets.tools.books.fates import count_fates

_TOP_ALERTS = 5


@dataclass(frozen=True)
class Status:
    work: Work
    received: int
    fates: dict[str, int]
    findings: dict[str, Finding]
    alerts: list[Row]
    latency: list[Row]


def _reconciled(known: Known, received: int, accounted: int) -> Finding:
    journal = known.journal
    if received != accounted:
        summary = f"{received:,} records were received, and {accounted:,} have a fate"
        return Finding(False, summary, "error", remedy="`novapay verify` shows the rows that differ.")
    if journal.lake.exists and not reconciliation.is_trusted(journal.lake):
        summary = "the lake failed reconciliation, or something else has written to it since"
        return Finding(False, summary, "error", remedy="`novapay run` reconciles it again.")
    reconciled = journal.cursor(reconciliation.STEP.name)
    return Finding(
        reconciled == journal.cursor("silver"), f"up to batch {reconciled}", remedy="Run `novapay run`."
    )


def read_status(home: Home, known: Known) -> Status:
    journal = known.journal
    journal.lake.assert_whole()
    ingested = [("kind", "=", "transactions"), ("batch", "<=", known.batch)]
    # News is told by the pass that brings it. Here it is that of the last batch.
    scene = Scene(home, journal, max(known.batch - 1, 0))
    noted = journal.lake.note("checked")
    received = sum(journal.lake.arrow(tables.FILES, ["records"], ingested)["records"].to_pylist())
    fates = count_fates(known)
    return Status(
        work=find_work(home),
        received=received,
        fates=fates,
        findings={"reconciliation": _reconciled(known, received, sum(fates.values()))}
        | {check.name: check.find(scene, noted) for check in CHECKS},
        alerts=recent.top_alerts(known, _TOP_ALERTS),
        latency=recent.latency_by_stage(recent.recent_files(home, known)),
    )
