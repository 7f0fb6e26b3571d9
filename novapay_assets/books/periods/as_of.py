"""Opens the lake for reading, at the moment that a person names: now, a batch, a time or a close."""

from datetime import datetime
from zoneinfo import ZoneInfo

from novapay_assets.books.periods.days import is_period
from novapay_assets.books.views import closes_at
from novapay_assets.errors import UsageError
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import COMMITS
from novapay_assets.settings import Home


def _numbered(commit_log: CommitLog, batch: int) -> int:
    if batch > commit_log.head:
        raise UsageError(f"There is no batch {batch}: the last is {commit_log.head}.")
    return batch


def _closing(commit_log: CommitLog, period: str) -> int:
    closes = closes_at(Snapshot(commit_log, commit_log.head))
    if period not in closes:
        raise UsageError(
            f"{period} is not closed (closed: {', '.join(sorted(closes)[-12:]) or 'none'}). "
            f"`novapay close {period}`, then `novapay run`, closes it."
        )
    return closes[period]


def time_in(timezone: str, text: str) -> datetime:
    """A time that a person typed. Raises ValueError."""
    at = datetime.fromisoformat(text)
    return at.replace(tzinfo=at.tzinfo or ZoneInfo(timezone))


def _whole_by(commit_log: CommitLog, time: str, timezone: str) -> int:
    try:
        at = time_in(timezone, time)
    except ValueError:
        raise UsageError(
            f'"{time}" is no batch, time or period. Give one such as 12, 2026-03-31T18:00 or 2026-03.'
        ) from None
    # A batch counts as known from when it was scored.
    scored = [("step", "=", "risk_scores"), ("batch", "<=", commit_log.head)]
    commits = commit_log.lake.arrow(COMMITS, ["batch", "finished_at"], scored).to_pylist()
    return max((commit["batch"] for commit in commits if commit["finished_at"] <= at), default=0)


def snapshot_at(home: Home, moment: str | None = None) -> Snapshot:
    """By default, at the last whole batch."""
    commit_log = CommitLog(Lake.for_reading(home))
    if moment is None:
        return Snapshot(commit_log, commit_log.head)
    if moment.isdecimal():
        return Snapshot(commit_log, _numbered(commit_log, int(moment)))
    if is_period(moment):
        return Snapshot(commit_log, _closing(commit_log, moment))
    return Snapshot(commit_log, _whole_by(commit_log, moment, home.settings.timezone))
