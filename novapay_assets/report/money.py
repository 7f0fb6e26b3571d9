"""The report's second question: where is the money? The answer is the journal's, so it adds up."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import functions as F

from novapay_assets.accounting import figures, journal
from novapay_assets.books import entries
from novapay_assets.books.days import Days
from novapay_assets.books.periods import period_of
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.frames import Row, aggregated, collect, one
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.candidates import open_payouts
from novapay_assets.settlement.payouts import payouts_at

_NOTHING = Decimal("0.00")
# The journal's accounts: what was earned, and where it waits on its way to the bank.
_NET = {"sales": "Sales", "refunds": "Refunds", "chargebacks": "Chargebacks"}
_COSTS = {"fees": "Fees", "fx_difference": "Exchange differences", "other": "Other"}
_ON_THE_WAY = {
    "unsettled": "Sold, less what providers have reported",
    "provider": "Owed by providers",
    "in_transit": "In transit to the bank",
}
_RARE = ("fx_difference", "other", "unsettled")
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
    # What each account of `_ON_THE_WAY` holds when the period ends, and what reached the `bank` in it.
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


def _lines(moved: Sums, places: Sums) -> list[Line]:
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
    if before := sum(places[name] - moved[name] for name in _ON_THE_WAY):
        add("step", {"before": "Still on its way from earlier months"}, {"before": Decimal(before)})
    lines.append(Line("To account for", "total", total))
    total = _NOTHING
    add("place", _ON_THE_WAY | {"bank": "Reached the bank"}, places)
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
    moved, places = _by_account(journal.within(so_far, days)), _by_account(so_far)
    places["bank"] = moved["bank"]
    payouts = _payouts(snapshot, days)
    return Money(
        lines=_lines(moved, places),
        net=_NOTHING - sum(moved[name] for name in _NET),
        places=places,
        feeds=figures.with_total(figures.by_feed(snapshot, days)),
        without_payouts=_without_payouts(so_far),
        owed=figures.owed(snapshot, days),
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
