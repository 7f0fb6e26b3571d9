"""Whether a pass has anything to do. This starts no engine, and keeps no state of its own."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from novapay_assets.books.audit import reconciliation
from novapay_assets.ingestion.landing.registry import FileRegistry, PendingFiles
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.catalog import NeedsUpgrade
from novapay_assets.lake.failures import explain
from novapay_assets.lake.findings import Finding
from novapay_assets.lake.storage.folders import Entry, open_folder
from novapay_assets.lake.store import Lake
from novapay_assets.marts import publication
from novapay_assets.marts.warehouse import Warehouse
from novapay_assets.pipeline.config import read_config
from novapay_assets.settings import Home
from novapay_assets.words import counted


@dataclass(frozen=True)
class DueWork:
    home: Home
    # Why the lake needs a pass; empty if it does not.
    reason: str
    # Changes when a file lands, or the settings or the policy change: after a failure, that is worth a try.
    signature: str
    head: int
    # What the assets report once they have all taken the last whole batch.
    data_version: str
    published: int
    files: PendingFiles
    policy_fault: str | None


def waiting_files(home: Home, commit_log: CommitLog) -> list[Entry]:
    return FileRegistry(commit_log, home.settings).waiting(open_folder(home.landing))


def find_work(home: Home) -> DueWork:
    lake = Lake.of(home)
    publication.require_own_lake(home, lake)
    # Read before the lake's commits, so that a publication that ends meanwhile is not taken to be ahead.
    warehouse = None if home.settings.bigquery.project else Warehouse(home.warehouse, lake)
    commit_log = CommitLog(lake)
    published = commit_log.cursor(publication.NAME)
    if warehouse:
        published = min(published, publication.resume_after(commit_log, warehouse))
    files = FileRegistry(commit_log, home.settings).sort_out(open_folder(home.landing))
    waiting = files.waiting
    config = read_config(home, commit_log.last)
    if waiting:
        reason = f"{counted(len(waiting), 'new file')}, starting with {waiting[0].path}"
    elif commit_log.head < commit_log.cursor("bronze"):
        reason = f"batch {commit_log.head + 1} is unfinished"
    elif commit_log.last and config.differ_from(commit_log.last):
        reason = "the settings or the policy changed"
    elif commit_log.head and reconciliation.audit_is_due(commit_log.lake):
        reason = "the daily reconciliation of the whole lake is due"
    elif commit_log.head and not reconciliation.is_trusted(commit_log.lake):
        reason = "the lake failed reconciliation, or something else has written to it"
    else:
        reason = ""
    seen = repr(([(entry.path, entry.stamp) for entry in waiting], home.settings, config.policy_version))
    return DueWork(
        home,
        reason,
        hashlib.sha256(seen.encode()).hexdigest()[:16],
        commit_log.head,
        f"{lake.identity}/{commit_log.head}",
        published,
        files,
        config.policy_fault,
    )


def _work_or_upgrade(home: Home) -> DueWork:
    try:
        return find_work(home)
    except NeedsUpgrade:
        return DueWork(
            home, "the lake has an earlier format", "upgrade", 0, "", 0, PendingFiles([], [], [], ()), None
        )


def landing_exists(home: Home) -> Finding:
    """A missing folder lists as an empty one. A bucket has no folders, and a missing bucket fails to list."""
    if "://" in home.landing or Path(home.landing).is_dir():
        return Finding(True, "the settings, the lake and landing can be read")
    remedy = "Correct `landing` in novapay.toml, or mount the folder. `novapay init` creates a new one."
    return Finding(False, f"there is no folder {home.landing}, so no file can land", "error", remedy=remedy)


def booking_can_go_on(open_home: Callable[[], Home]) -> tuple[Finding, DueWork | None]:
    """The work too, if it can."""
    try:
        work = _work_or_upgrade(open_home())
    except Exception as error:
        remedy = "No file is booked or scored until this is fixed. The sensor then carries on by itself."
        return Finding(False, explain(error), "error", remedy=remedy), None
    finding = landing_exists(work.home)
    return finding, work if finding.passed else None
