"""Computes realised exchange gains and losses on balances in a foreign currency, by average cost.

Money enters an account at its own day's rate, and leaves at a later rate. A withdrawal takes its share of the
account's book value in euros, and the difference from its own value is posted to `fx_difference`. An account
that is paid out in full is left with a book value of zero. `journal.py` adds these postings.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from itertools import groupby
from operator import itemgetter

from novapay_assets.books.periods.posting_periods import Closes, next_month, period_of
from novapay_assets.lake.engine.frames import Row

# The accounts that can have a balance in a currency other than the euro.
FOREIGN_CURRENCY_ACCOUNTS = ("provider", "in_transit", "unsettled")
# For each day, the feed that the difference is posted under, and the account's gain in euros.
Differences = dict[date, tuple[str, Decimal]]


def _daily_differences(postings: list[Row], frozen: Differences, closed: set[str]) -> Differences:
    """Returns the differences of one account in one currency, given its postings in date order.

    The `closed` periods get no new differences. They keep the ones in `frozen`.
    """
    days = {day: list(rows) for day, rows in groupby(postings, itemgetter("date"))}
    # A difference that a closed month cannot take is posted on the first day of the next month.
    days_after_closes = {next_month(date.fromisoformat(f"{period}-01")) for period in closed}
    found, balance, euros, feed = dict(frozen), Decimal(0), Decimal(0), ""
    for day in sorted({*days, *frozen, *days_after_closes}):
        rows = days.get(day, [])
        withdrawals = [row for row in rows if row["is_withdrawal"]]
        feed = min((row["feed"] for row in withdrawals or rows), default=feed)
        balance += sum(row["native_amount"] for row in rows)
        euros += sum(row["eur"] for row in rows)
        if period_of(day) not in closed:
            before_withdrawals = balance - sum(row["native_amount"] for row in withdrawals)
            book_value = euros if balance else Decimal(0)
            if 0 < balance < before_withdrawals:
                share = (euros - sum(row["eur"] for row in withdrawals)) * balance / before_withdrawals
                book_value = share.quantize(Decimal("0.01"), ROUND_HALF_UP)
            if book_value != euros:
                found[day] = feed, book_value - euros
        euros += found[day][1] if day in found else 0
    return found


def _account_differences(postings: list[Row], closes: Closes) -> Differences:
    """Returns the differences of one account in one currency, across all closes.

    Those of a closed period are computed only from the postings known at its close, so they never change.
    """
    frozen: Differences = {}
    closed: set[str] = set()
    for batch in sorted(set(closes.values())):
        known = _daily_differences([row for row in postings if row["last_close"] < batch], frozen, closed)
        closed = {period for period, closed_in in closes.items() if closed_in <= batch}
        frozen = {day: each for day, each in known.items() if period_of(day) in closed}
    return _daily_differences(postings, frozen, closed)


def differences(postings: list[Row], closes: Closes) -> Iterator[Row]:
    """Yields two postings for each gain or loss: one to its account, and the opposite to `fx_difference`.

    `postings` are the postings to FOREIGN_CURRENCY_ACCOUNTS that are not in euros.
    """
    accounts = defaultdict(list)
    for row in sorted(postings, key=itemgetter("date")):
        # A sale enters `unsettled` under the shop's feed and leaves under the provider's, so this account is
        # not split by feed.
        feed = None if row["account"] == "unsettled" else row["feed"]
        accounts[row["account"], feed, row["native_currency"]].append(row)
    for (account, _, currency), account_postings in accounts.items():
        for day, (feed, gain) in _account_differences(account_postings, closes).items():
            for name, euros in ((account, gain), ("fx_difference", -gain)):
                yield {"date": day, "feed": feed, "account": name, "eur": euros, "native_currency": currency}
