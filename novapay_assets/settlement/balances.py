"""What each provider owes, day by day: as the books compute it, and as the provider states it.

`mart_balances` publishes the computed balances, and the `reports_add_up` check compares the two.
"""

from decimal import Decimal
from itertools import groupby
from operator import itemgetter

from novapay_assets.books.tables import SILVER
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.daily_movements import DAY, LINES, movements_at
from novapay_assets.settlement.stated_balances import stated_days

day_of = itemgetter(*DAY)


def accounts_at(snapshot: Snapshot, *, keep: bool = False) -> list[list[Row]]:
    """Returns each provider account as its daily movements, in date order, with `opening` and `closing`.

    With `keep`, the movements are cached, so that the next call reads only newer batches.
    """
    # A shop's own feed owes nothing, even for sales from before `settles` named its provider.
    shops = set(snapshot.shops.values())
    movements = (day for day in movements_at(snapshot, keep=keep).to_pylist() if day["feed"] not in shops)
    accounts = [list(days) for _, days in groupby(movements, itemgetter("feed", "currency"))]
    for days in accounts:
        balance = Decimal(0)
        for day in days:
            day["opening"] = balance
            day["closing"] = balance = balance + sum(day[line] for line in LINES)

    first_stating_days = [next((day for day in days if day["stating"]), None) for days in accounts]
    stated = (
        stated_days(snapshot.upto(SILVER), [day_of(day) for day in first_stating_days if day])
        if any(first_stating_days)
        else {}
    )
    for days, first in zip(accounts, first_stating_days, strict=True):
        if first:
            # The first stated balance shows what the provider owed before its first file.
            brought_forward = stated[day_of(first)].opening - first["opening"]
            for day in days:
                day["opening"] += brought_forward
                day["closing"] += brought_forward
    return accounts
