"""The report's third question: who should be looked at?"""

from dataclasses import dataclass
from decimal import Decimal
from heapq import nlargest

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.books.periods.days import Days
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk.cases import exposure
from novapay_assets.risk.cases.timeline import abridged, nearest_frauds, timelines

_SHOWN = 20
# Of a timeline: its first events, how many of those come before the case, and its later alerts.
_FIRST, _LEADING_UP, _WORST = 24, 6, 5


@dataclass(frozen=True)
class Cases:
    count: int
    at_alert: int
    at_stake_eur: Decimal
    without_rate: str
    # Those with the most at stake, each with its `events`.
    first: list[Row]


def _events(alerts: list[Row], timeline: list[Row]) -> list[Row]:
    """The customer's timeline, in which the case's alerts are open. It has no resend that is held."""
    around = {each["position"]: each for each in timeline if "position" in each}
    ids = {(each["feed"], each["transaction_id"]) for each in around.values()}
    for each in alerts:
        is_resend = each["position"] not in around and (each["feed"], each["transaction_id"]) in ids
        marks = {"at": each["as_at"], "is_open": True, "is_resend": is_resend}
        around[each["position"]] = around.get(each["position"], {}) | each | marks
    changes = (each for each in timeline if "position" not in each)
    return sorted([*changes, *around.values()], key=lambda each: each["at"])


def _cut(events: list[Row]) -> list[Row]:
    """The customer's known frauds, how the case began, and its largest and worst alerts."""
    opened = [place for place, each in enumerate(events) if each.get("is_open")]
    start = max(opened[0] - _LEADING_UP, 0)
    kept = {
        *nearest_frauds(events, events[opened[0]]["at"]),
        *range(start, start + _FIRST),
        *nlargest(_WORST, opened, lambda place: events[place]["amount_eur"] or events[place]["amount"] or 0),
        *nlargest(_WORST, opened, lambda place: events[place]["score"]),
    }
    return abridged(events, kept)


def read_cases(snapshot: Snapshot, open_alerts: pa.Table, days: Days) -> Cases:
    """A case that has an open alert in these days is taken whole."""
    day = pc.field("business_date")
    touching = open_alerts.filter((day >= days.first) & (day <= days.last))["case_id"]
    alerts = open_alerts.filter(pc.is_in(open_alerts["case_id"], touching))
    first = exposure.cases(alerts, _SHOWN)
    of_each = [alerts.filter(pc.field("case_id") == case["case_id"]).to_pylist() for case in first]
    events = map(_events, of_each, timelines(snapshot, of_each))
    return Cases(
        count=exposure.count(alerts),
        at_alert=exposure.count(exposure.at_level(alerts, "alert")),
        at_stake_eur=exposure.at_stake(alerts),
        without_rate=exposure.without_rate(alerts),
        first=[case | {"events": _cut(each)} for case, each in zip(first, events, strict=True)],
    )
