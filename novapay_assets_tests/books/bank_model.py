"""Which bank line is which payout, by trying every pair. It shares no code with the package."""

from datetime import date
from decimal import Decimal
from typing import NamedTuple


class Transfer(NamedTuple):
    """A payout and its id, or a bank line and its name."""

    id: object
    day: date
    amount: Decimal
    currency: str
    text: str = ""


def _fits(payout, line):
    same = (payout.amount, payout.currency) == (line.amount, line.currency)
    return same and line.amount > 0 and 0 <= (line.day - payout.day).days <= 7


def match(payouts, lines, decided=()):
    """By payout's id: its line, "ambiguous" or "in_transit". `decided` has ids, the earliest first."""
    found = {}
    for id, name in reversed(decided):
        (line,) = (line for line in lines if line.id == name)
        if id in (payout.id for payout in payouts) and id not in found and line not in found.values():
            found[id] = line

    def pairs(holds):
        free = [line for line in lines if line not in found.values()]
        return [(p, line) for p in payouts if p.id not in found for line in free if holds(p, line)]

    for holds in (lambda p, line: _fits(p, line) and p.id in line.text.split(), _fits):
        candidates = pairs(holds)
        for payout, line in candidates:
            if sum(p == payout or other == line for p, other in candidates) == 1:
                found[payout.id] = line
    in_doubt = {payout.id for payout, _ in pairs(_fits)}
    return {p.id: found.get(p.id, "ambiguous" if p.id in in_doubt else "in_transit") for p in payouts}
