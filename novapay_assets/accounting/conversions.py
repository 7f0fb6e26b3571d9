"""What an account gains or loses on money that it held in another currency.

Money comes in at its day's rate, and goes out at a later one. So what is paid out takes its share of the
euros that the account holds, and the rest of its value is a conversion difference. An account that is paid
out in full is left with nothing.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from itertools import groupby
from operator import itemgetter

from novapay_assets.books.periods.posting_periods import Closes, next_month, period_of
from novapay_assets.lake.engine.frames import Row

HOLDING = ("provider", "in_transit", "unsettled")
# By day, the feed that it is posted under and the euros that the account gains.
Differences = dict[date, tuple[str, Decimal]]


def _sweep(postings: list[Row], fixed: Differences, closed: set[str]) -> Differences:
    """Of one account and currency. The `closed` periods keep the differences that are `fixed` for them."""
    days = {day: list(rows) for day, rows in groupby(postings, itemgetter("date"))}
    # What a closed month could not take is posted when the next begins.
    reopenings = {next_month(date.fromisoformat(f"{period}-01")) for period in closed}
    found, held, euros, feed = dict(fixed), Decimal(0), Decimal(0), ""
    for day in sorted({*days, *fixed, *reopenings}):
        rows = days.get(day, [])
        drawn = [row for row in rows if row["draws"]]
        feed = min((row["feed"] for row in drawn or rows), default=feed)
        held, euros = held + sum(row["held"] for row in rows), euros + sum(row["eur"] for row in rows)
        if period_of(day) not in closed:
            before = held - sum(row["held"] for row in drawn)
            worth = euros if held else Decimal(0)
            if 0 < held < before:
                share = (euros - sum(row["eur"] for row in drawn)) * held / before
                worth = share.quantize(Decimal("0.01"), ROUND_HALF_UP)
            if worth != euros:
                found[day] = feed, worth - euros
        euros += found[day][1] if day in found else 0
    return found


def _of_account(postings: list[Row], closes: Closes) -> Differences:
    """Each closed period's are worked out from what its close knew, so that they never change."""
    fixed: Differences = {}
    closed: set[str] = set()
    for batch in sorted(set(closes.values())):
        known = _sweep([row for row in postings if row["last_close"] < batch], fixed, closed)
        closed = {period for period, by in closes.items() if by <= batch}
        fixed = {day: each for day, each in known.items() if period_of(day) in closed}
    return _sweep(postings, fixed, closed)


def differences(postings: list[Row], closes: Closes) -> Iterator[Row]:
    """Two postings for each difference, given those of HOLDING that are in another currency."""
    accounts = defaultdict(list)
    for row in sorted(postings, key=itemgetter("date")):
        # What a shop has sold is settled under its provider's feed.
        feed = None if row["account"] == "unsettled" else row["feed"]
        accounts[row["account"], feed, row["held_in"]].append(row)
    for (account, _, currency), its in accounts.items():
        for day, (feed, gain) in _of_account(its, closes).items():
            for name, euros in ((account, gain), ("fx_difference", -gain)):
                yield {"date": day, "feed": feed, "account": name, "eur": euros, "held_in": currency}
