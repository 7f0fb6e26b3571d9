"""A period's figures, as a controller signs them."""

from collections import defaultdict
from datetime import date
from decimal import ROUND_HALF_UP, Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.accounting import journal
from novapay_assets.books.matching.payouts import is_payout
from novapay_assets.books.periods.days import Days
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.engine.frames import Row, aggregated, collect
from novapay_assets.lake.schema import RATE, TOTAL
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import money
from novapay_assets.reference.tables import FX_RATES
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


def _accounts_by(snapshot: Snapshot, last: date) -> list[list[Row]]:
    """The providers' accounts that had begun by this date, each with its days up to then."""
    accounts = ([day for day in days if day["business_date"] <= last] for days in accounts_at(snapshot))
    return list(filter(None, accounts))


def _owed(account: list[Row]) -> Row:
    return {"feed": account[-1]["feed"], "currency": account[-1]["currency"], "owed": account[-1]["closing"]}


def owed(snapshot: Snapshot, days: Days) -> list[Row]:
    """What each provider owes when the period ends, in each of its currencies."""
    return list(map(_owed, _accounts_by(snapshot, days.last)))


def _at_last_rate(snapshot: Snapshot, amount: Decimal, currency: str, day: date) -> Decimal | None:
    """In euros, at the last quote up to this day. None if there is no such quote."""
    known = [("currency", "=", currency), ("rate_date", "<=", day), ("batch", "<=", snapshot.batch)]
    quotes = snapshot.lake.arrow(FX_RATES, ["rate_date", "position", "rate", "per_eur"], known)
    for quote in quotes.sort_by([("rate_date", "descending"), ("position", "descending")])[:1].to_pylist():
        rates = (pa.array([quote[name]], RATE) for name in ("rate", "per_eur"))
        return money.euros(pa.array([amount], TOTAL), *rates)[0].as_py()
    return None


def owed_in_euros(snapshot: Snapshot, days: Days, posted: pa.Table) -> list[Row]:
    """The rows of `owed`, each with its worth in `eur`. `posted` is the journal up to the period's end.

    The journal does not post what a provider owed before its first file. `opening_eur` is what that adds to
    the journal's balance, and `first_day` is the day on which the account began.
    """
    sums = aggregated(posted.filter(pc.field("account") == "provider"), ["feed", "held_in"], ("eur", "sum"))
    in_journal = {(row["feed"], row["held_in"]): row["eur"] for row in sums.to_pylist()}
    rows = []
    for account in _accounts_by(snapshot, days.last):
        row, opening = _owed(account), account[0]["opening"]
        euros = posted_eur = in_journal.pop((row["feed"], row["currency"]), Decimal("0.00"))
        if opening and row["currency"] == "EUR":
            euros += opening.quantize(Decimal("0.01"), ROUND_HALF_UP)
        elif opening:
            # No booking gives the opening a rate. Valuing the whole balance keeps its sign right.
            worth = _at_last_rate(snapshot, row["owed"], row["currency"], days.last)
            euros = posted_eur if worth is None else worth
        rows.append(
            row | {"eur": euros, "opening_eur": euros - posted_eur, "first_day": account[0]["business_date"]}
        )
    # A feed that has become a shop since has no account, but its earlier months keep their postings.
    return rows + [
        {
            "feed": feed,
            "currency": currency,
            "owed": None,
            "eur": eur,
            "opening_eur": 0,
            "first_day": date.min,
        }
        for (feed, currency), eur in sorted(in_journal.items())
        if eur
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
