"""Whole days in the past, written one at a time."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import pyarrow as pa

from novapay_assets.errors import UsageError
from novapay_assets.settings import Home
from novapay_assets.simulator import adyen, reference, shop
from novapay_assets.simulator.day import CSV_FEED, JSON_FEED, LONGEST_LABEL_DELAY_DAYS, Day, make_day
from novapay_assets.simulator.providers import put_providers
from novapay_assets.simulator.sandbox import Sandbox
from novapay_assets.simulator.text import as_csv, as_file, json_lines
from novapay_assets.simulator.world import USUAL_PER_DAY, World

_EARLIEST = date(2000, 1, 1)


@dataclass
class Summary:
    first_day: date
    last_day: date
    transactions: int = 0  # Records in the feeds' files, faulty and repeated ones too.
    faults: int = 0
    frauds: int = 0
    labels: int = 0
    files: int = 0  # New or changed. A file that was already there is not counted.


def simulate(
    home: Home,
    *,
    days: int,
    per_day: int = USUAL_PER_DAY,
    seed: int = 0,
    end: date | None = None,
    providers: bool = True,
    progress: Callable[[str], None] = lambda _: None,
) -> Summary:
    """Writes `days` days up to `end` (yesterday) into landing. `per_day` is the mean over a week.

    The shop's, the providers' and the bank's files come on top of that, unless `providers` is false.
    """
    world = World(seed, per_day, home.settings.timezone)
    first, last = _period(days, end, datetime.now(world.zone).date())
    sandbox = Sandbox(home, world)
    summary, earlier = Summary(first, last), sandbox.days()
    if providers:
        sandbox.set_settles(adyen.FEED, shop.FEED)
    sandbox.put_opening(first)

    # Labels cross days. Days that an earlier call wrote may owe some to these days, or be owed some.
    pending: dict[date, list[pa.Table]] = defaultdict(list)
    for offset in range(-LONGEST_LABEL_DELAY_DAYS, days + LONGEST_LABEL_DELAY_DAYS):
        day, wanted = first + timedelta(offset), 0 <= offset < days
        due = pending.pop(day, [])
        if not wanted and day not in earlier:
            continue
        made = make_day(world, day)
        for known_on, labels in made.labels.items():
            pending[known_on].append(labels)
        if due and offset >= 0:
            sandbox.put_table("labels", day, pa.concat_tables(due))
            summary.labels += sum(map(len, due))
        if wanted:
            records = _put_day(sandbox, day, made)
            if providers:
                records += put_providers(sandbox, day)
            sandbox.finish(day)
            summary.transactions += records
            summary.faults += made.faults + 1
            summary.frauds += made.frauds
            progress(f"{day}: {records:,} transactions (day {offset + 1} of {days})")
    summary.files = sandbox.files_written
    return summary


def _period(days: int, end: date | None, today: date) -> tuple[date, date]:
    last = end or today - timedelta(1)
    if last >= today:
        raise UsageError(f"--end is {last}, which is not over. Give a day before {today}, or use --live.")
    if days < 1:
        raise UsageError(f"--days is {days}. Give 1 or more.")
    if days > (last - _EARLIEST).days + 1:
        raise UsageError(f"--days {days} up to {last} starts before {_EARLIEST}, the first day there is.")
    return last - timedelta(days - 1), last


def _put_day(sandbox: Sandbox, day: date, made: Day) -> int:
    # Reference data first: a pass may start between any two files.
    sandbox.put_morning(day)
    sandbox.put_table("customers", day, reference.customer_changes(sandbox.world, day), "-changes")
    sandbox.put(f"transactions/{CSV_FEED}", day, ".csv", as_csv(made.terminals))
    lines = json_lines(made.webshops)
    # One more fault, of syntax: a line breaks off, and is sent again.
    middle = len(lines) // 2
    lines.insert(middle, lines[middle].partition('"transaction_date"')[0])
    sandbox.put(f"transactions/{JSON_FEED}", day, ".jsonl", as_file(lines))
    return len(made.terminals) + len(lines)
