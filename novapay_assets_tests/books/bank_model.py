"""A reference model that matches payouts to bank lines by trying every pair.

It shares no code with the package, so that the tests can compare the two.
"""

from datetime import date
from decimal import Decimal
from typing import NamedTuple


class Transfer(NamedTuple):
    """A payout or a bank line. A bank line's `id` is its file and line number."""

    id: object
    day: date
    amount: Decimal
    currency: str
    text: str = ""


def _fits(payout, line):
    same = (payout.amount, payout.currency) == (line.amount, line.currency)
    return same and line.amount > 0 and 0 <= (line.day - payout.day).days <= 7


def match(payouts, lines, decided=()):
    """Returns, for each payout id, the matching bank line, or "ambiguous" or "in_transit".

    `decided` has the (payout id, bank line id) of each `match` decision, oldest first.
    """
    found = {}
    for id, name in reversed(decided):
        (line,) = (line for line in lines if line.id == name)
        if id in (payout.id for payout in payouts) and id not in found and line not in found.values():
            found[id] = line

    def pairs(condition):
        free = [line for line in lines if line not in found.values()]
        return [(p, line) for p in payouts if p.id not in found for line in free if condition(p, line)]

    for condition in (lambda p, line: _fits(p, line) and p.id in line.text.split(), _fits):
        candidates = pairs(condition)
        for payout, line in candidates:
            if sum(p == payout or other == line for p, other in candidates) == 1:
                found[payout.id] = line
    ambiguous = {payout.id for payout, _ in pairs(_fits)}
    return {p.id: found.get(p.id, "ambiguous" if p.id in ambiguous else "in_transit") for p in payouts}
