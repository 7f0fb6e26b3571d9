"""Where a statement is missing: the next one does not open on any balance that the account closed on."""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from novapay_assets.ingestion.formats.statements import Statement
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import FILES

_last_day = attrgetter("last_day")


class Gap(NamedTuple):
    before: Statement
    after: Statement


def statements_at(snapshot: Snapshot) -> dict[Statement, str]:
    """Each statement, with the first record of the file that brought it. A table states no balances."""
    ingested = [("kind", "=", "bank"), ("status", "=", "ingested"), ("batch", "<=", snapshot.batch)]
    files = snapshot.lake.arrow(FILES, ["reading", "file_id", "batch"], ingested).sort_by("batch")
    found: dict[Statement, str] = {}
    for file in files.to_pylist():
        for stated in json.loads(file["reading"])["layout"].get("statements", ()):
            found.setdefault(Statement(**stated | {"series": 0}), f"{file['file_id']}-1")
    return found


def _of_account(statements: list[Statement]) -> Iterator[Gap]:
    closed_on = defaultdict(list)
    for each in sorted(statements, key=_last_day):
        closed_on[each.closing].append(each.last_day)
    # Of those that began on an earlier day, the one that reaches furthest.
    before: Statement | None = None
    in_order = sorted(statements, key=attrgetter("first_day", "last_day", "opening", "closing"))
    for _, group in groupby(in_order, attrgetter("first_day")):
        same_day = list(group)
        for each in same_day:
            if not before or before.last_day > each.first_day or before.last_day >= each.last_day:
                continue
            # A balance may come round again, so only those since the last statement count.
            days = closed_on[each.opening]
            closings = bisect_right(days, each.last_day) - bisect_left(days, before.last_day)
            if closings == (each.closing == each.opening):
                yield Gap(before, each)
        before = max(filter(None, [before, *same_day]), key=_last_day)


def gaps(statements: list[Statement]) -> list[Gap]:
    by_account = defaultdict(list)
    for each in statements:
        by_account[each.account, each.currency].append(each)
    return [gap for _, its in sorted(by_account.items()) for gap in _of_account(its)]
