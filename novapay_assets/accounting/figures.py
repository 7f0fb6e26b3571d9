"""A period's figures, as a controller signs them."""

from collections import defaultdict
from decimal import Decimal

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.accounting import journal
from novapay_assets.books.days import Days
from novapay_assets.books.payouts import is_payout
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.balances import accounts_at
from novapay_assets.settlement.payouts import payouts_at

_REVENUE = ("sales", "refunds", "chargebacks")
_SENT = ("amount", "amount_eur")


def by_feed(snapshot: Snapshot, days: Days) -> list[Row]:
    """In euros, as posted. Income is plus. `late` is the part of `net` that is dated in a closed month."""
    shown = (*_REVENUE, "net", "fees", "late")
    posted = journal.within(journal.posted_at(snapshot), days).filter(pc.field("account").isin(shown))
    feeds: defaultdict[str, Row] = defaultdict(lambda: dict.fromkeys(shown, Decimal("0.00")))
    for row in posted.group_by(["feed", "account", "is_late"]).aggregate([("eur", "sum")]).to_pylist():
        totals = ("net", *["late"] * row["is_late"]) if row["account"] in _REVENUE else ()
        for name in (row["account"], *totals):
            feeds[row["feed"]][name] -= row["eur_sum"]
    return [{"feed": feed, **feeds[feed]} for feed in sorted(feeds)]


def with_total(feeds: list[Row]) -> list[Row]:
    """The rows of `by_feed` and, if there are several, their sum."""
    if len(feeds) < 2:
        return feeds
    return [
        *feeds,
        {name: "(all)" if name == "feed" else sum(row[name] for row in feeds) for name in feeds[0]},
    ]


def owed(snapshot: Snapshot, days: Days) -> list[Row]:
    """What each provider owes when the period ends, in each of its currencies."""
    lasts = (
        [day for day in account if day["business_date"] <= days.last][-1:]
        for account in accounts_at(snapshot)
    )
    return [
        {"feed": day["feed"], "currency": day["currency"], "owed": day["closing"]}
        for last in lasts
        for day in last
    ]


def came_back(snapshot: Snapshot) -> DataFrame:
    return snapshot.upto(SILVER).where(is_payout() & (F.col("direction") == "in"))


def in_transit(snapshot: Snapshot, days: Days) -> list[Row]:
    """What had been sent when the period ended, and had neither reached the bank nor come back."""
    is_open = F.coalesce(F.col("bank_date") > days.last, F.lit(True))
    accounts: defaultdict[tuple[str, str], Row] = defaultdict(lambda: dict.fromkeys(_SENT, Decimal(0)))
    for sign, rows in ((1, payouts_at(snapshot).where(is_open)), (-1, came_back(snapshot))):
        by_then = rows.where(F.col("business_date") <= days.last).groupBy("feed", "currency")
        for row in collect(by_then.agg(*(F.sum(name).alias(name) for name in _SENT))):
            for name in _SENT:
                accounts[row["feed"], row["currency"]][name] += sign * row[name]
    return [
        {"feed": feed, "currency": currency, **sums}
        for (feed, currency), sums in sorted(accounts.items())
        if sums["amount"]
    ]
