"""Opens the lake for reading, at the moment that a person names: now, a batch, a time or a close."""

from datetime import datetime
from zoneinfo import ZoneInfo

from novapay_assets.errors import UsageError
from novapay_assets.lake.batches import Journal
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import COMMITS
from novapay_assets.settings import Home
from novapay_assets.steps.known import Known
from novapay_assets.tools.days import is_period


def _numbered(journal: Journal, batch: int) -> int:
    if batch > journal.head:
        raise UsageError(f"There is no batch {batch}: the last is {journal.head}.")
    return batch


def _closing(journal: Journal, period: str) -> int:
    closes = Known(journal, journal.head).closes()
    if period not in closes:
        raise UsageError(
            f"{period} is not closed (closed: {', '.join(sorted(closes)[-12:]) or 'none'}). "
            f"`novapay close {period}`, then `novapay run`, closes it."
        )
    return closes[period]


def _whole_by(journal: Journal, time: str, timezone: str) -> int:
    try:
        at = datetime.fromisoformat(time)
    except ValueError:
        raise UsageError(
            f'"{time}" is no batch, time or period. Give one such as 12, 2026-03-31T18:00 or 2026-03.'
        ) from None
    at = at.replace(tzinfo=at.tzinfo or ZoneInfo(timezone))
    # Scoring is the last of the lake's steps, and follows all the others.
    scored = [("step", "=", "risk_scores"), ("batch", "<=", journal.head)]
    commits = journal.lake.arrow(COMMITS, ["batch", "finished_at"], scored).to_pylist()
    return max((commit["batch"] for commit in commits if commit["finished_at"] <= at), default=0)


def known_at(home: Home, moment: str | None = None) -> Known:
    """By default, at the last whole batch."""
    journal = Journal(Lake.for_reading(home))
    if moment is None:
        return Known(journal, journal.head)
    if moment.isdecimal():
        return Known(journal, _numbered(journal, int(moment)))
    if is_period(moment):
        return Known(journal, _closing(journal, moment))
    return Known(journal, _whole_by(journal, moment, home.settings.timezone))
