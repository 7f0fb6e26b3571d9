"""The report's second question: where is the money? The answer is the journal's, plus opening balances."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from novapay_assets.accounting import figures, journal
from novapay_assets.books import entries
from novapay_assets.books.periods.days import Days
from novapay_assets.books.periods.posting_periods import period_of
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.engine.frames import Row, aggregated, collect, one
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.candidates import open_payouts
from novapay_assets.settlement.payouts import payouts_at

_NOTHING = Decimal("0.00")
# The journal's accounts: what was earned, and where it waits on its way to the bank.
_NET = {"sales": "Sales", "refunds": "Refunds", "chargebacks": "Chargebacks"}
_COSTS = {"fees": "Fees", "fx_difference": "Exchange differences", "other": "Other"}
_ON_THE_WAY = ("unsettled", "provider", "in_transit")
_BROUGHT_FORWARD = {
    "earlier": "Still on its way from earlier months",
    "opening": "Providers' balances before their first file",
}
# One provider's debt is never netted against another's credit, so each sign has a line of its own.
_PLACES = {
    "unsettled": "Sold, less what providers have reported",
    "provider": "Owed by providers",
    "owed_to_providers": "Owed to providers",
    "in_transit": "In transit to the bank",
    "came_back": "Paid back to providers, beyond their open payouts",
    "bank": "Reached the bank",
}
# These have a line only when they are not zero.
_RARE = ("fx_difference", "other", *_BROUGHT_FORWARD, "unsettled", "owed_to_providers", "came_back")
Sums = defaultdict[str, Decimal]


class Line(NamedTuple):
    """A step of the way from sales to the bank. Its bar runs from `start` to `start + eur`."""

    label: str
    kind: str
    eur: Decimal
    start: Decimal = _NOTHING


@dataclass(frozen=True)
class Money:
    lines: list[Line]
    net: Decimal
    # By the names in `_PLACES`: where the money is when the period ends, and what reached the `bank` in it.
    places: Sums
    feeds: list[Row]
    # The feeds that owe something, and have never reported a payout.
    without_payouts: list[str]
    owed: list[Row]
    in_transit: list[Row]
    # Those that had not reached the bank when the period ended, oldest first.
    payouts: list[Row]
    has_returns: bool
    # The business dates that have entries, in order.
    days: list[Row]

    @property
    def months(self) -> list[Row]:
        by_month = groupby(self.days, lambda day: period_of(day["when"]))
        return [{"when": month, **_added(list(days))} for month, days in by_month]


def _added(days: list[Row]) -> Row:
    return {name: sum(day[name] for day in days) for name in ("transactions", "net_eur")}


def _by_account(posted: pa.Table) -> Sums:
    sums = aggregated(posted, ["account"], ("eur", "sum")).to_pylist()
    return defaultdict(lambda: _NOTHING, {row["account"]: row["eur"] for row in sums})


def _by_sign(rows: list[Row]) -> tuple[Decimal, Decimal]:
    """The sum of the positive balances, and that of the negative ones."""
    positive = sum((row["eur"] for row in rows if row["eur"] > 0), _NOTHING)
    negative = sum((row["eur"] for row in rows if row["eur"] < 0), _NOTHING)
    return positive, negative


def _places(so_far: pa.Table, moved: Sums, owed: list[Row]) -> Sums:
    places = _by_account(so_far)
    in_transit = aggregated(so_far.filter(pc.field("account") == "in_transit"), ["feed"], ("eur", "sum"))
    places["provider"], places["owed_to_providers"] = _by_sign(owed)
    places["in_transit"], places["came_back"] = _by_sign(in_transit.to_pylist())
    places["bank"] = moved["bank"]
    return places


def _brought_forward(so_far: Sums, moved: Sums, owed: list[Row], days: Days) -> dict[str, Decimal]:
    """An opening balance has its own line in the period in which its account begins."""
    earlier, opening = sum((so_far[name] - moved[name] for name in _ON_THE_WAY), _NOTHING), _NOTHING
    for account in owed:
        if account["first_day"] < days.first:
            earlier += account["opening_eur"]
        else:
            opening += account["opening_eur"]
    return {"earlier": earlier, "opening": opening}


def _lines(moved: Sums, brought_forward: dict[str, Decimal], places: Sums) -> list[Line]:
    lines, total = [], _NOTHING

    def add(kind: str, labels: dict[str, str], amounts: dict[str, Decimal]) -> None:
        nonlocal total
        for name, label in labels.items():
            if amounts[name] or name not in _RARE:
                lines.append(Line(label, kind, amounts[name], total))
                total += amounts[name]

    # The journal has income as a credit.
    income = {name: _NOTHING - moved[name] for name in _NET | _COSTS}
    add("step", _NET, income)
    lines.append(Line("Net sales", "total", total))
    add("step", _COSTS, income)
    add("step", _BROUGHT_FORWARD, brought_forward)
    lines.append(Line("To account for", "total", total))
    total = _NOTHING
    add("place", _PLACES, places)
    return lines


def _without_payouts(posted: pa.Table) -> list[str]:
    sums = aggregated(posted, ["feed", "account"], ("eur", "sum")).to_pylist()
    paying = {row["feed"] for row in sums if row["account"] == "in_transit"}
    return sorted({row["feed"] for row in sums if row["account"] == "provider" and row["eur"]} - paying)


def _payouts(snapshot: Snapshot, days: Days) -> list[Row]:
    still_open = [row for row in open_payouts(snapshot) if row["business_date"] <= days.last]
    was_on_its_way = (F.col("business_date") <= days.last) & (F.col("bank_date") > days.last)
    arrived_since = collect(payouts_at(snapshot).where(was_on_its_way))
    return sorted([*still_open, *arrived_since], key=itemgetter("business_date", "feed", "transaction_id"))


def _days(snapshot: Snapshot, days: Days) -> list[Row]:
    by_day = snapshot.upto(SILVER).where(days.include()).groupBy(F.col("business_date").alias("when"))
    sums = by_day.agg(F.sum(entries.transactions()).alias("transactions"), F.sum("net_eur").alias("net_eur"))
    return collect(sums.orderBy("when"))


def read_money(snapshot: Snapshot, days: Days) -> Money:
    so_far = journal.within(journal.posted_at(snapshot), Days(last=days.last))
    moved, owed = _by_account(journal.within(so_far, days)), figures.owed_in_euros(snapshot, days, so_far)
    places, payouts = _places(so_far, moved, owed), _payouts(snapshot, days)
    return Money(
        lines=_lines(moved, _brought_forward(_by_account(so_far), moved, owed, days), places),
        net=_NOTHING - sum(moved[name] for name in _NET),
        places=places,
        feeds=figures.with_total(figures.by_feed(snapshot, days)),
        without_payouts=_without_payouts(so_far),
        owed=owed,
        in_transit=figures.in_transit(snapshot, days),
        payouts=payouts,
        has_returns=bool(payouts) and not figures.came_back(snapshot).isEmpty(),
        days=_days(snapshot, days),
    )


def booked_since(now: Snapshot, closed: Snapshot, days: Days) -> Row:
    """The entries that are dated in a closed month, and came after its close."""
    late = now.upto(SILVER, closed.batch).where(days.include())
    sums = (F.sum(name).alias(name) for name in ("net_eur", "fee_eur"))
    return one(late.agg(F.count("*").alias("entries"), *sums))
