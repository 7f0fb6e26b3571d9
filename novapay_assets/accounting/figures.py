"""The figures of a period that a controller signs at its close, and that the report shows."""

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
_AMOUNTS = ("amount", "amount_eur")


def by_feed(snapshot: Snapshot, days: Days) -> list[Row]:
    """Returns each feed's sales, refunds, chargebacks, net and fees, in euros as posted. Income is positive.

    `late` is the part of `net` that is dated in an earlier month, which was already closed.
    """
    columns = (*_REVENUE, "net", "fees", "late")
    posted = journal.within(journal.posted_at(snapshot), days).filter(pc.field("account").isin(columns))
    feeds: defaultdict[str, Row] = defaultdict(lambda: dict.fromkeys(columns, Decimal("0.00")))
    for row in posted.group_by(["feed", "account", "is_late"]).aggregate([("eur", "sum")]).to_pylist():
        totals = ("net", *["late"] * row["is_late"]) if row["account"] in _REVENUE else ()
        for name in (row["account"], *totals):
            feeds[row["feed"]][name] -= row["eur_sum"]
    return [{"feed": feed, **feeds[feed]} for feed in sorted(feeds)]


def with_total(feeds: list[Row]) -> list[Row]:
    """Returns the rows of `by_feed`, followed by their total if there is more than one."""
    if len(feeds) < 2:
        return feeds
    return [
        *feeds,
        {name: "(all)" if name == "feed" else sum(row[name] for row in feeds) for name in feeds[0]},
    ]


def _accounts_up_to(snapshot: Snapshot, last: date) -> list[list[Row]]:
    """Returns the provider accounts that had entries by `last`, each with its days up to that date."""
    accounts = ([day for day in days if day["business_date"] <= last] for days in accounts_at(snapshot))
    return list(filter(None, accounts))


def _closing_balance(account: list[Row]) -> Row:
    return {"feed": account[-1]["feed"], "currency": account[-1]["currency"], "owed": account[-1]["closing"]}


def owed(snapshot: Snapshot, days: Days) -> list[Row]:
    """Returns what each provider owes at the end of the period, in each of its currencies."""
    return list(map(_closing_balance, _accounts_up_to(snapshot, days.last)))


def _at_last_rate(snapshot: Snapshot, amount: Decimal, currency: str, day: date) -> Decimal | None:
    """Returns the amount in euros at the last quote up to `day`, or None if there is no such quote."""
    known = [("currency", "=", currency), ("rate_date", "<=", day), ("batch", "<=", snapshot.batch)]
    quotes = snapshot.lake.arrow(FX_RATES, ["rate_date", "position", "rate", "per_eur"], known)
    for quote in quotes.sort_by([("rate_date", "descending"), ("position", "descending")])[:1].to_pylist():
        rates = (pa.array([quote[name]], RATE) for name in ("rate", "per_eur"))
        return money.euros(pa.array([amount], TOTAL), *rates)[0].as_py()
    return None


def owed_in_euros(snapshot: Snapshot, days: Days, posted: pa.Table) -> list[Row]:
    """Returns the rows of `owed`, each with its value in `eur`.

    `posted` is the journal up to the end of the period. The journal does not post what a provider owed before
    its first file, so `opening_eur` is the amount that this adds to the journal's balance. `first_day` is the
    date of the account's first entry.
    """
    sums = aggregated(
        posted.filter(pc.field("account") == "provider"), ["feed", "native_currency"], ("eur", "sum")
    )
    in_journal = {(row["feed"], row["native_currency"]): row["eur"] for row in sums.to_pylist()}
    rows = []
    for account in _accounts_up_to(snapshot, days.last):
        row, opening = _closing_balance(account), account[0]["opening"]
        euros = posted_eur = in_journal.pop((row["feed"], row["currency"]), Decimal("0.00"))
        if opening and row["currency"] == "EUR":
            euros += opening.quantize(Decimal("0.01"), ROUND_HALF_UP)
        elif opening:
            # The opening balance was never booked, so it has no rate. Converting the whole balance at one
            # rate keeps its sign correct.
            value_eur = _at_last_rate(snapshot, row["owed"], row["currency"], days.last)
            euros = posted_eur if value_eur is None else value_eur
        rows.append(
            row | {"eur": euros, "opening_eur": euros - posted_eur, "first_day": account[0]["business_date"]}
        )
    # A feed that has since become a shop has no provider account, but its earlier months keep their postings.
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


def returned_payouts(snapshot: Snapshot) -> DataFrame:
    """Returns the entries of payouts that were returned to the provider."""
    return snapshot.upto(SILVER).where(is_payout() & (F.col("direction") == "in"))


def in_transit(snapshot: Snapshot, days: Days) -> list[Row]:
    """Returns, by feed and currency, the payouts that were in transit at the end of the period.

    Those are the payouts that had been sent, and had neither reached the bank nor been returned.
    """
    is_open = F.coalesce(F.col("bank_date") > days.last, F.lit(True))
    accounts: defaultdict[tuple[str, str], Row] = defaultdict(lambda: dict.fromkeys(_AMOUNTS, Decimal(0)))
    for sign, rows in ((1, payouts_at(snapshot).where(is_open)), (-1, returned_payouts(snapshot))):
        by_then = rows.where(F.col("business_date") <= days.last).groupBy("feed", "currency")
        for row in collect(by_then.agg(*(F.sum(name).alias(name) for name in _AMOUNTS))):
            for name in _AMOUNTS:
                accounts[row["feed"], row["currency"]][name] += sign * row[name]
    return [
        {"feed": feed, "currency": currency, **sums}
        for (feed, currency), sums in sorted(accounts.items())
        if sums["amount"]
    ]
