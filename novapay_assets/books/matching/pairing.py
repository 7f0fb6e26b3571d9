"""Pairs payouts with bank lines, in plain Python.

The result does not depend on the order of the rows, and a payout with several possible lines stays ambiguous.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from operator import itemgetter
from typing import NamedTuple

from novapay_assets.lake.engine.frames import Row

# How long after a payout's date its bank line may be booked.
WINDOW = timedelta(7)
_WORD = re.compile(r"[^\W_]+")
_DATE = re.compile(r"(?<!\S)\d{1,4}([-./])\d\d?\1\d{2,4}(?![^\s,.;])")
_money, _payout_date, _booking_date = (
    itemgetter("currency", "amount"),
    itemgetter("business_date"),
    itemgetter("booking_date"),
)
# A payout's feed and transaction_id. A resend that replaces the payout has the same key.
Key = tuple[str, str]
key_of = itemgetter("feed", "transaction_id")


class Outcome(NamedTuple):
    """A payout's status. If it has arrived, also its bank line, and how that line was found."""

    status: str
    line: Row | None = None
    matched_by: str | None = None


IN_TRANSIT, AMBIGUOUS, RETURNED = Outcome("in_transit"), Outcome("ambiguous"), Outcome("returned")
OPEN = (IN_TRANSIT.status, AMBIGUOUS.status)


def _references(payout: Row) -> set[str]:
    """Returns the texts by which a bank line may name the payout, in upper case and without punctuation.

    Banks change a reference's case and punctuation, and may keep only its first word.
    """
    texts = {payout["payout_id"], payout["transaction_id"]}
    if stated := payout["bank_reference"]:
        texts |= {stated, *re.findall(r"^(?=\S*\d)\S{6,}", stated)}
    return {"".join(_WORD.findall(text.upper())) for text in texts}


class References:
    """An index of payouts by reference. The time of a search does not grow with the number of payouts."""

    def __init__(self, payouts: Iterable[Row]) -> None:
        self._named = defaultdict(list)
        for payout in payouts:
            for reference in _references(payout):
                self._named[reference].append(payout)
        self._longest = max(map(len, self._named), default=0)

    def carried_by(self, line: Row) -> list[Row]:
        """Returns the payouts whose reference is a word, or several consecutive words, of the line's text."""
        # Dates are removed first, so that the 12 in 12.03.2025 is not taken for a payout's id.
        words = _WORD.findall(_DATE.sub(" ", (line["text"] or "").upper()))
        found: dict[Key, Row] = {}
        for start in range(len(words)):
            joined = ""
            for at in range(start, len(words)):
                if len(joined := joined + words[at]) > self._longest:
                    break
                for payout in self._named.get(joined, ()):
                    found[key_of(payout)] = payout
        return list(found.values())


def in_window(payout: Row, line: Row) -> bool:
    return timedelta(0) <= _booking_date(line) - _payout_date(payout) <= WINDOW


def _between(days: list[date], day: date, before: timedelta, after: timedelta) -> range:
    """Returns the indexes of the sorted `days` that are within this distance of `day`."""
    ordinal = date.toordinal
    return range(
        bisect_left(days, ordinal(day) - before.days, key=ordinal),
        bisect_right(days, ordinal(day) + after.days, key=ordinal),
    )


def _by_reference(payouts: list[Row], lines: list[Row]) -> dict[Key, Outcome]:
    """Matches a payout to the line that names it, unless either of the two is in another such pair."""
    references = References(payouts)
    pairs = [(each, line) for line in lines for each in references.carried_by(line) if in_window(each, line)]
    per_payout = Counter(key_of(payout) for payout, _ in pairs)
    per_line = Counter(line["record_id"] for _, line in pairs)
    return {
        key_of(payout): Outcome("arrived", line, "reference")
        for payout, line in pairs
        if per_payout[key_of(payout)] == per_line[line["record_id"]] == 1
    }


def _by_elimination(payouts: list[Row], lines: list[Row]) -> dict[Key, Outcome]:
    """Matches a payout to a line if each is the other's only candidate within the window.

    Candidates are counted and never listed, because a thousand payouts may have the same amount.
    """
    lines, found, none = sorted(lines, key=_booking_date), {}, timedelta(0)
    paid_on, booked_on = sorted(map(_payout_date, payouts)), list(map(_booking_date, lines))
    for payout in payouts:
        candidates = _between(booked_on, _payout_date(payout), none, WINDOW)
        if len(candidates) == 1 and len(_between(paid_on, booked_on[candidates[0]], WINDOW, none)) == 1:
            found[key_of(payout)] = Outcome("arrived", lines[candidates[0]], "amount")
        elif candidates:
            found[key_of(payout)] = AMBIGUOUS
    return found


def _unmatched(
    payouts: list[Row], lines: list[Row], done: Mapping[Key, Outcome]
) -> tuple[list[Row], list[Row]]:
    taken = {each.line["record_id"] for each in done.values() if each.line}
    return (
        [payout for payout in payouts if key_of(payout) not in done],
        [line for line in lines if line["record_id"] not in taken],
    )


def match(payouts: list[Row], credits: list[Row], decided: Iterable[tuple[Key, str]]) -> dict[Key, Outcome]:
    """Returns each payout's outcome. `decided` has each `match` decision's payout and line, latest first.

    Decisions go first. The other rows of each currency and amount are matched by reference, then by
    elimination.
    """
    found = {key_of(payout): RETURNED for payout in payouts if payout["is_returned"]}
    keys, free = set(map(key_of, payouts)), {line["record_id"]: line for line in credits}
    for key, record_id in decided:
        if key in keys and key not in found and record_id in free:
            found[key] = Outcome("arrived", free.pop(record_id), "decision")

    by_amount: defaultdict[object, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate(_unmatched(payouts, credits, found)):
        for row in rows:
            by_amount[_money(row)][side].append(row)
    for paid, received in filter(all, by_amount.values()):
        found |= (named := _by_reference(paid, received))
        if len(named) < len(paid):
            found |= _by_elimination(*_unmatched(paid, received, named))
    return {key: found.get(key, IN_TRANSIT) for key in keys}
