"""Which bank line is which payout. The answer depends on no order, and nothing is matched by guess."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from operator import itemgetter
from typing import NamedTuple

from novapay_assets.lake.engine.frames import Row

WINDOW = timedelta(7)
_WORD = re.compile(r"[^\W_]+")
_DATE = re.compile(r"(?<!\S)\d{1,4}([-./])\d\d?\1\d{2,4}(?![^\s,.;])")
_money, _day, _booked = (
    itemgetter("currency", "amount"),
    itemgetter("business_date"),
    itemgetter("booking_date"),
)
# A payout's feed and transaction_id. A resend that replaces it has the same.
Key = tuple[str, str]
key_of = itemgetter("feed", "transaction_id")


class Outcome(NamedTuple):
    status: str
    line: Row | None = None
    matched_by: str | None = None


IN_TRANSIT, AMBIGUOUS, RETURNED = Outcome("in_transit"), Outcome("ambiguous"), Outcome("returned")
OPEN = (IN_TRANSIT.status, AMBIGUOUS.status)


def _references(payout: Row) -> set[str]:
    """Banks change the case of a reference, and drop or add marks in it. They may keep only its start."""
    texts = {payout["payout_id"], payout["transaction_id"]}
    if stated := payout["bank_reference"]:
        texts |= {stated, *re.findall(r"^(?=\S*\d)\S{6,}", stated)}
    return {"".join(_WORD.findall(text.upper())) for text in texts}


class References:
    """Finds the payouts that a text names, in time that does not grow with their number."""

    def __init__(self, payouts: Iterable[Row]) -> None:
        self._named = defaultdict(list)
        for payout in payouts:
            for reference in _references(payout):
                self._named[reference].append(payout)
        self._longest = max(map(len, self._named), default=0)

    def carried_by(self, line: Row) -> list[Row]:
        # A short number such as 12 is no reference where it is part of a date.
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
    return timedelta(0) <= _booked(line) - _day(payout) <= WINDOW


def _between(days: list[date], day: date, before: timedelta, after: timedelta) -> range:
    ordinal = date.toordinal
    return range(
        bisect_left(days, ordinal(day) - before.days, key=ordinal),
        bisect_right(days, ordinal(day) + after.days, key=ordinal),
    )


def _by_reference(payouts: list[Row], lines: list[Row]) -> dict[Key, Outcome]:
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
    """Candidates are counted and never listed, since a thousand payouts may have one amount."""
    lines, found, none = sorted(lines, key=_booked), {}, timedelta(0)
    paid_on, booked_on = sorted(map(_day, payouts)), list(map(_booked, lines))
    for payout in payouts:
        candidates = _between(booked_on, _day(payout), none, WINDOW)
        if len(candidates) == 1 and len(_between(paid_on, booked_on[candidates[0]], WINDOW, none)) == 1:
            found[key_of(payout)] = Outcome("arrived", lines[candidates[0]], "amount")
        elif candidates:
            found[key_of(payout)] = AMBIGUOUS
    return found


def _without(
    payouts: list[Row], lines: list[Row], done: Mapping[Key, Outcome]
) -> tuple[list[Row], list[Row]]:
    taken = {each.line["record_id"] for each in done.values() if each.line}
    return (
        [payout for payout in payouts if key_of(payout) not in done],
        [line for line in lines if line["record_id"] not in taken],
    )


def match(payouts: list[Row], credits: list[Row], decided: Iterable[tuple[Key, str]]) -> dict[Key, Outcome]:
    """Each payout's outcome. `decided` has each `match` decision's payout and line, the latest first."""
    found = {key_of(payout): RETURNED for payout in payouts if payout["is_returned"]}
    standing, free = set(map(key_of, payouts)), {line["record_id"]: line for line in credits}
    for key, record_id in decided:
        if key in standing and key not in found and record_id in free:
            found[key] = Outcome("arrived", free.pop(record_id), "decision")

    alike: defaultdict[object, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate(_without(payouts, credits, found)):
        for row in rows:
            alike[_money(row)][side].append(row)
    for paid, received in filter(all, alike.values()):
        found |= (named := _by_reference(paid, received))
        if len(named) < len(paid):
            found |= _by_elimination(*_without(paid, received, named))
    return {key: found.get(key, IN_TRANSIT) for key in standing}
