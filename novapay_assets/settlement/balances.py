"""What each provider owes, day by day."""

from decimal import Decimal
from itertools import groupby
from operator import itemgetter

from novapay_assets.books.tables import SILVER
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.daily_movements import DAY, LINES, moves_at
from novapay_assets.settlement.stated_balances import stated_days

day_of = itemgetter(*DAY)


def accounts_at(snapshot: Snapshot, *, keep: bool = False) -> list[list[Row]]:
    """Each account's moves, in order, each with its `opening` and `closing`."""
    # A shop is owed nothing by its own feed, not even for sales from before its provider was named.
    shops = set(snapshot.shops.values())
    moves = (day for day in moves_at(snapshot, keep=keep).to_pylist() if day["feed"] not in shops)
    accounts = [list(days) for _, days in groupby(moves, itemgetter("feed", "currency"))]
    for days in accounts:
        balance = Decimal(0)
        for day in days:
            day["opening"] = balance
            day["closing"] = balance = balance + sum(day[line] for line in LINES)

    firsts = [next((day for day in days if day["stating"]), None) for days in accounts]
    stated = stated_days(snapshot.upto(SILVER), [day_of(day) for day in firsts if day]) if any(firsts) else {}
    for days, first in zip(accounts, firsts, strict=True):
        if first:
            # What the provider owed before the lake began.
            brought_forward = stated[day_of(first)].opening - first["opening"]
            for day in days:
                day["opening"] += brought_forward
                day["closing"] += brought_forward
    return accounts
