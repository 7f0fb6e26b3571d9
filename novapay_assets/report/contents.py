"""What a report says. Each part is a total or a list that is cut, so its size does not follow the lake's."""

from dataclasses import dataclass

from novapay_assets.books.audit.proof import prove_books
from novapay_assets.books.periods.days import ALL_DAYS, Days
from novapay_assets.books.tables import DECISIONS
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Filter
from novapay_assets.marts.proof import prove
from novapay_assets.report.cases import Cases, read_cases
from novapay_assets.report.health import Health, problems_at_close, problems_now, read_health
from novapay_assets.report.money import Money, booked_since, read_money
from novapay_assets.report.status import read_status
from novapay_assets.risk.cases import queue
from novapay_assets.settings import Home


@dataclass(frozen=True)
class Contents:
    period: str | None
    days: Days
    # A closed month is shown as it was known at its close, so that its page can be filed.
    batch: int
    close: Row | None
    health: Health
    money: Money
    cases: Cases
    # The last rows of `mart_latency`. A month's page has none.
    recent_files: list[Row]


def _close_of(snapshot: Snapshot, period: str) -> Row | None:
    applied: list[Filter] = [("action", "=", "close"), ("applied", "=", True), ("period", "=", period)]
    rows = snapshot.lake.arrow(DECISIONS, filters=[*applied, ("batch", "<=", snapshot.batch)])
    return next(iter(rows.to_pylist()), None)


def read_contents(home: Home, now: Snapshot, period: str | None = None) -> Contents:
    days = ALL_DAYS if period is None else Days.of(period)
    if close := _close_of(now, period) if period else None:
        now.lake.assert_whole()
        snapshot, problems = Snapshot(now.commit_log, close["batch"]), problems_at_close(close)
        close |= {"has_list": problems is not None, "since": booked_since(now, snapshot, days)}
        # The marts have moved on since.
        proof, alerts, files = prove_books(snapshot, days), queue.open_alerts(snapshot), []
    else:
        snapshot, status, proof = now, read_status(home, now), prove(home, now, days)
        problems = problems_now(status, home.settings.timezone)
        alerts, files = status.open_alerts, status.recent_files
    return Contents(
        period=period,
        days=days,
        batch=snapshot.batch,
        close=close,
        health=read_health(snapshot, days, proof, problems or {}),
        money=read_money(snapshot, days),
        cases=read_cases(snapshot, alerts, days),
        recent_files=[] if period else files,
    )
