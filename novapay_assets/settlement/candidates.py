"""For a person who is to match a payout: the bank lines that it may be."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from itertools import islice

from pyspark.sql import functions as F

from novapay_assets.bank.lines import BANK_LINES
from novapay_assets.books.matching import pairing
from novapay_assets.books.quarantine.selection import assert_feed
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.payouts import payouts_at

COLUMNS = ("feed", "payout_id", "business_date", "amount", "currency", "status", "unexplained", "candidates")
MOST_CANDIDATES = 5


def _free_credits(snapshot: Snapshot, since: date) -> list[Row]:
    taken = payouts_at(snapshot).select(F.col("bank_record_id").alias("record_id"))
    credits = snapshot.upto(BANK_LINES).where((F.col("amount") > 0) & (F.col("booking_date") >= since))
    free = credits.join(taken, "record_id", "left_anti").orderBy("booking_date", "position")
    return collect(free.select("record_id", "booking_date", "amount", "currency", "account", "text"))


def _why(payout: Row, line: Row, is_named: bool) -> str:
    days = (line["booking_date"] - payout["business_date"]).days
    reasons = ["has its reference"] * is_named
    if line["currency"] != payout["currency"]:
        reasons.append("in another currency")
    elif short := payout["amount"] - line["amount"]:
        reasons.append(f"{abs(short):,.2f} {'short' if short > 0 else 'over'}")
    else:
        reasons.append("same amount")
    if not pairing.in_window(payout, line):
        reasons.append(f"after {days} days" if days > 0 else "before its date")
    return ", ".join(reasons)


def open_payouts(snapshot: Snapshot, feed: str | None = None) -> list[Row]:
    """Oldest first, each with its `candidates`: free credits that name it, then later ones of its amount."""
    assert_feed(snapshot, feed)
    rows = payouts_at(snapshot).where(F.col("status").isin(*pairing.OPEN))
    rows = rows.where(F.col("feed") == feed) if feed else rows
    payouts = collect(rows.orderBy("business_date", "feed", "payout_id", "transaction_id"))
    if not payouts:
        return []
    references, naming, by_amount = pairing.References(payouts), defaultdict(list), defaultdict(list)
    for line in _free_credits(snapshot, payouts[0]["business_date"] - pairing.WINDOW):
        by_amount[line["currency"], line["amount"]].append(line)
        for payout in references.carried_by(line):
            naming[pairing.key_of(payout)].append(line)

    def candidates(payout: Row) -> Iterator[Row]:
        named, alike = naming[pairing.key_of(payout)], by_amount[payout["currency"], payout["amount"]]
        yield from (line | {"why": _why(payout, line, True)} for line in named)
        later = bisect_left(alike, payout["business_date"], key=lambda line: line["booking_date"])
        for line in alike[later : later + MOST_CANDIDATES]:
            if line not in named:
                yield line | {"why": _why(payout, line, False)}

    return [payout | {"candidates": list(islice(candidates(payout), MOST_CANDIDATES))} for payout in payouts]
