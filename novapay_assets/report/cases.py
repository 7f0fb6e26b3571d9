"""The report's third question: who should be looked at?"""

from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.books.days import Days
from novapay_assets.lake.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk import stakes
from novapay_assets.risk.review.timeline import timelines

_SHOWN = 20
# Of a timeline: the events before the case's first alert, and all that are shown.
_LEADING_UP, _EVENTS = 6, 30


@dataclass(frozen=True)
class Cases:
    count: int
    at_alert: int
    at_stake_eur: Decimal
    # Those with the most at stake, each with its `events` and how many `more` it has.
    first: list[Row]


def _id(row: Row) -> tuple[str | None, str | None]:
    return row.get("feed"), row.get("transaction_id")


def _with_events(case: Row, alerts: list[Row], timeline: list[Row]) -> Row:
    """Of a transaction that was sent twice, it shows the version that is at stake."""
    own = set(map(_id, alerts))
    events = [each | {"at": each["as_at"], "is_open": True} for each in alerts]
    events = sorted([*events, *(each for each in timeline if _id(each) not in own)], key=lambda e: e["at"])
    opens = next(place for place, each in enumerate(events) if each.get("is_open"))
    events = events[max(opens - _LEADING_UP, 0) :]
    return case | {"events": events[:_EVENTS], "more": max(len(events) - _EVENTS, 0)}


def read_cases(snapshot: Snapshot, open_alerts: pa.Table, days: Days) -> Cases:
    """A case that has an open alert in these days is taken whole."""
    day = pc.field("business_date")
    touching = open_alerts.filter((day >= days.first) & (day <= days.last))["case_id"]
    alerts = open_alerts.filter(pc.is_in(open_alerts["case_id"], touching))
    first = stakes.cases(alerts, _SHOWN)
    of_each = [alerts.filter(pc.field("case_id") == case["case_id"]).to_pylist() for case in first]
    return Cases(
        count=stakes.count(alerts),
        at_alert=stakes.count(stakes.at_level(alerts, "alert")),
        at_stake_eur=stakes.at_stake(alerts),
        first=list(map(_with_events, first, of_each, timelines(snapshot, of_each))),
    )
