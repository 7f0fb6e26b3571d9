"""How an account's statements follow one another, going by their balances. A table states none."""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from novapay_assets.ingestion.reader.formats.statements import Statement
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import FILES

# A file's id, and a statement's number in it.
Place = tuple[str, int]
_account, _last_day = attrgetter("account", "currency"), attrgetter("last_day")
_order = attrgetter("account", "currency", "first_day", "last_day", "opening", "closing")


class Gap(NamedTuple):
    before: Statement
    after: Statement


def statements_at(snapshot: Snapshot) -> dict[Statement, Place]:
    """Each statement, with where it first came."""
    ingested = [("kind", "=", "bank"), ("status", "=", "ingested"), ("batch", "<=", snapshot.batch)]
    files = snapshot.lake.arrow(FILES, ["reading", "file_id", "batch"], ingested)
    found: dict[Statement, Place] = {}
    for file in files.sort_by([("batch", "ascending"), ("file_id", "ascending")]).to_pylist():
        for number, stated in enumerate(json.loads(file["reading"])["layout"].get("statements", ())):
            found.setdefault(Statement(**stated), (file["file_id"], number))
    return found


def series(statements: Mapping[Statement, Place]) -> dict[Place, int]:
    """Gives one number to the statements that share a day and continue each other, as pages do."""
    closing_on = defaultdict(list)
    for each in sorted(statements, key=_order):
        # One that ends where it began would be continued by a later download of itself.
        if each.opening != each.closing:
            closing_on[_account(each), each.closing, each.last_day].append(each)
    following = {}
    for each in sorted(statements, key=_order):
        for day in (each.last_day, each.first_day):
            if before := closing_on[_account(each), each.opening, day]:
                following[before.pop()] = each
                break
    numbers: dict[Statement, int] = {}
    continuing = set(following.values())
    for number, first in enumerate(sorted(following, key=continuing.__contains__)):
        page: Statement | None = first
        while page and page not in numbers:
            numbers[page], page = number, following.get(page)
    return {statements[each]: number for each, number in numbers.items()}


def _is_within(each: Statement, other: Statement) -> bool:
    """Whether it begins in the other, and so follows no gap."""
    shares_an_end = (each.first_day, each.opening) == (other.first_day, other.opening) or (
        (each.last_day, each.closing) == (other.last_day, other.closing)
    )
    return shares_an_end or other.first_day <= each.first_day < other.last_day


def _gaps_of_account(statements: list[Statement]) -> Iterator[Gap]:
    closed_on = defaultdict(list)
    for each in sorted(statements, key=_last_day):
        closed_on[each.closing].append(each.last_day)

    def follows_one(each: Statement, since: Statement) -> bool:
        # A balance may come round again, so only those since the last statement count.
        days = closed_on[each.opening]
        closings = bisect_right(days, each.last_day) - bisect_left(days, since.last_day)
        return closings > (each.closing == each.opening)

    # Of those that began on an earlier day, the one that reaches furthest.
    before: Statement | None = None
    for _, group in groupby(statements, attrgetter("first_day")):
        same_day = list(group)
        loose = [each for each in same_day if not follows_one(each, before or each)]
        # The account's first statement follows none.
        last = before or (loose or same_day)[0]
        yield from (Gap(last, each) for each in loose if not _is_within(each, last))
        before = max([last, *same_day], key=_last_day)


def gaps(statements: Iterable[Statement]) -> list[Gap]:
    """Where one is missing: the next opens on no balance that its account closed on."""
    accounts = groupby(sorted(statements, key=_order), _account)
    return [gap for _, its in accounts for gap in _gaps_of_account(list(its))]
