"""Computes window features in NumPy, without the engines' window functions.

The transactions to score are sorted by a key, such as the customer, and then by time (`SortedPartition`). The
rows of one key are a group. A fact is an earlier transaction or a label. The rows whose window contains a
fact are consecutive, so each fact covers a range of row indexes (`WindowRanges`), and those rows are said to
see it. A feature is a sum or a maximum over the ranges that cover a row, which takes about linear time
however large a group is.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.lake.schema import POSITIONS_PER_BATCH
from novapay_assets.risk.features import exact_integers

HOUR = timedelta(hours=1) // timedelta(microseconds=1)
DAY = 24 * HOUR
# No window over transactions is longer than this.
MONTH = 30 * DAY
# A window with no limit, in microseconds like the others.
EVER = 2**61
# Stands for null in an array of integers.
NONE = np.iinfo(np.int64).min


def micros(times: pa.Array) -> np.ndarray:
    return times.cast(pa.int64()).to_numpy()


def codes(values: pa.Array, among: pa.Array) -> np.ndarray:
    """Returns each value's index in `among`, whose values are distinct; -1 for a null or a missing value."""
    return pc.index_in(values, among, skip_nulls=True).fill_null(-1).to_numpy().astype(np.int64)


def sortable_ids(rows: pa.RecordBatch, chosen: np.ndarray) -> pa.Array:
    """Returns a text for each chosen row that sorts as its (feed, transaction_id) does."""
    parts = (rows[name].take(chosen).cast(pa.string()) for name in ("feed", "transaction_id"))
    return pc.binary_join_element_wise(*parts, "\0")


@dataclass(frozen=True)
class WindowRanges:
    """Fact `fact[i]` is seen by the rows from index `start[i]` up to, but not including, `stop[i]`."""

    fact: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    row_count: int

    def where(self, kept: np.ndarray) -> "WindowRanges":
        if kept.all():
            return self
        kept = np.flatnonzero(kept)
        return WindowRanges(self.fact[kept], self.start[kept], self.stop[kept], self.row_count)

    def of(self, facts: np.ndarray) -> "WindowRanges":
        """Returns the ranges of the facts that are marked true."""
        return self.where(facts[self.fact])

    def within(self, start: np.ndarray | int, stop: np.ndarray | int) -> "WindowRanges":
        """Clips each range to these bounds, and drops the ranges that become empty."""
        clipped = replace(self, start=np.maximum(self.start, start), stop=np.minimum(self.stop, stop))
        return clipped.where(clipped.start < clipped.stop)

    def __add__(self, other: "WindowRanges") -> "WindowRanges":
        joined = zip((self.fact, self.start, self.stop), (other.fact, other.start, other.stop), strict=True)
        fact, start, stop = map(np.concatenate, joined)
        return WindowRanges(fact, start, stop, self.row_count)

    def last_of(self, kinds: np.ndarray) -> "WindowRanges":
        """Trims the ranges so that each row sees only the last fact of each kind."""
        is_repeated = np.bincount(kinds)[kinds] > 1
        repeated, stride = self.of(is_repeated), self.row_count + 1
        # All rows between two range boundaries see the same facts, so they are handled as one row.
        edges = np.unique(repeated._edges(kinds))
        shift = kinds[repeated.fact] * stride
        first, last = (edges.searchsorted(shift + edge) for edge in (repeated.start, repeated.stop))
        winner = WindowRanges(repeated.fact, first, last, len(edges)).largest(np.arange(len(kinds)))
        won = np.flatnonzero(winner != NONE)
        return self.of(~is_repeated) + WindowRanges(
            winner[won], edges[won] % stride, edges[won + 1] % stride, self.row_count
        )

    def count(self) -> np.ndarray:
        """Returns how many facts each row sees."""
        opened, closed = (np.bincount(edge, minlength=self.row_count + 1) for edge in (self.start, self.stop))
        return (opened - closed).cumsum()[:-1]

    def total(self, values: np.ndarray) -> np.ndarray:
        """Returns, for each row, the exact sum of the values of the facts that it sees."""
        values = exact_integers.with_room(
            values[self.fact], exact_integers.magnitude(values) * len(self.fact)
        )
        steps = np.zeros(self.row_count + 1, values.dtype)
        np.add.at(steps, self.start, values)
        np.subtract.at(steps, self.stop, values)
        return steps.cumsum()[:-1]

    def largest(self, values: np.ndarray) -> np.ndarray:
        """Returns, for each row, the largest value among the facts that it sees, or NONE if it sees none."""
        # A range is two overlapping blocks whose size is a power of two. Each block passes its value down to
        # its two halves.
        level = np.frexp(self.stop - self.start)[1] - 1
        best = np.full(self.row_count, NONE)
        for power in range(level.max(initial=-1), -1, -1):
            size, blocks = 1 << power, self.where(level == power)
            best[size:] = np.maximum(best[size:], best[:-size])
            for edge in (blocks.start, blocks.stop - size):
                np.maximum.at(best, edge, values[blocks.fact])
        return best

    def _edges(self, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the sorted starts and the sorted stops, offset so that no two kinds share an index."""
        shift = kinds[self.fact] * (self.row_count + 1)
        return np.sort(shift + self.start), np.sort(shift + self.stop)

    def count_of(self, kinds: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Returns, for each row, how many facts of the row's `wanted` kind it sees."""
        starts, stops = self._edges(kinds)
        sought = wanted * (self.row_count + 1) + np.arange(self.row_count)
        return starts.searchsorted(sought, "right") - stops.searchsorted(sought, "right")

    def distinct(self, kinds: np.ndarray) -> np.ndarray:
        """Returns how many kinds each row sees. A negative kind means null, and is not counted."""
        starts, stops = self.of(kinds >= 0)._edges(kinds)
        # The ranges of one kind are trimmed so that they do not overlap, and the kind counts once.
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        stride = self.row_count + 1
        return WindowRanges(starts, starts % stride, stops % stride, self.row_count).count()

    def first_above(self, ranks: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns, for each row, how many facts it sees that rank above its floor, and their lowest rank."""
        powers = range(int(max(ranks.max(initial=0), floor.max(initial=0)) + 1).bit_length())
        # The ranks up to a floor split into a few blocks whose sizes are powers of two.
        bound, below = floor + 1, np.zeros(self.row_count, np.int64)
        for power in powers:
            below += (bound >> power & 1) * self.count_of(ranks >> power, (bound >> power) - 1)
        above, lowest = self.count() - below, np.zeros(self.row_count, np.int64)
        for power in reversed(powers):
            in_block = self.count_of(ranks >> power, lowest >> power)
            passed = in_block <= below
            below -= in_block * passed
            lowest += passed.astype(np.int64) << power
        return above, lowest


class SortedPartition:
    """Transactions sorted by one key, and within a key in scoring order: time, feed and transaction_id."""

    def __init__(self, rows: pa.RecordBatch, key: str) -> None:
        self._key, self._keys = key, rows[key].unique()
        group = codes(rows[key], self._keys)
        by = ("as_at", "feed", "transaction_id")
        ordering = rows.select(by).append_column("group", pa.array(group))
        order = pc.sort_indices(ordering, [(name, "ascending") for name in ("group", *by)]).to_numpy()
        self.rows = rows.take(order)
        self.time = micros(self.rows["as_at"])
        self._moments, rank = np.unique(self.time, return_inverse=True)
        self._earliest, self._latest = self._moments[0], self._moments[-1]
        self.group = group[order]
        # The group and the time are packed into one sorted number. It holds the time's rank, because the time
        # itself would overflow it.
        self._sort_keys = self.group * len(self._moments) + rank
        self._group_starts = self.group.searchsorted(np.arange(len(self._keys) + 2))

    def groups(self, facts: pa.RecordBatch) -> np.ndarray:
        """Returns the group of each fact. A fact whose key no row has gets one past the last group."""
        group = codes(facts[self._key], self._keys)
        return np.where(group < 0, len(self._keys), group)

    def first_row_after(self, group: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Returns, for each group and time, the index of the group's first row after that time."""
        # Most times are before every row or after every row, and need no search.
        found = self._group_starts[group + (time >= self._latest)]
        among = np.flatnonzero((time >= self._earliest) & (time < self._latest))
        rank = self._moments.searchsorted(time[among], "right")
        found[among] = self._sort_keys.searchsorted(group[among] * len(self._moments) + rank)
        return found

    @cached_property
    def as_of_key(self) -> np.ndarray:
        """Returns each row's group and batch as one number, which is sorted unless a row arrived late."""
        return self.group * POSITIONS_PER_BATCH + self.rows["batch"].to_numpy()

    def first_row_from_batch(self, group: np.ndarray, batch: pa.Array) -> np.ndarray:
        """Returns the index of the group's first row that was scored in `batch` or later.

        A null batch means never, and gives the end of the group.
        """
        numbers = batch.fill_null(POSITIONS_PER_BATCH - 1).to_numpy()
        own = self.rows["batch"].to_numpy()
        # As with times, most batch numbers need no search.
        found = self._group_starts[group + (numbers > own.max())]
        among = np.flatnonzero((numbers > own.min()) & (numbers <= own.max()))
        found[among] = self.as_of_key.searchsorted(group[among] * POSITIONS_PER_BATCH + numbers[among])
        return found

    def until(self, ranges: WindowRanges, group: np.ndarray, time: np.ndarray) -> WindowRanges:
        """Ends each range after the last row that is at or before its fact's `time`."""
        ranges = ranges.of(time >= self._earliest)
        return ranges.within(0, self.first_row_after(group[ranges.fact], time[ranges.fact]))

    def _first_row_after_fact(
        self, facts: pa.RecordBatch, chosen: np.ndarray, group: np.ndarray, time: np.ndarray
    ) -> np.ndarray:
        """Returns the index of the first row after each fact, by (time, feed, transaction_id)."""
        high = self.first_row_after(group, time)
        tied = np.flatnonzero(self.time[high - 1] == time)
        low = self.first_row_after(group[tied], time[tied] - 1)
        while (undecided := low < high[tied]).any():
            tied, low = tied[undecided], low[undecided]
            middle = (low + high[tied]) // 2
            is_later = np.asarray(
                pc.greater(sortable_ids(self.rows, middle), sortable_ids(facts, chosen[tied]))
            )
            high[tied[is_later]] = middle[is_later]
            low = np.where(is_later, low, middle + 1)
        return high

    def ranges(self, facts: pa.RecordBatch, group: np.ndarray, reach: int = MONTH) -> WindowRanges:
        """Returns each fact's range: the rows within `reach` after it and before its `replaced_at`."""
        time, every = micros(facts["as_at"]), np.arange(len(facts))
        stop = self.first_row_after(group, time + reach)
        ended = np.flatnonzero(facts["replaced_at"].is_valid())
        replaced = self._first_row_after_fact(
            facts, ended, group[ended], micros(facts["replaced_at"].take(ended))
        )
        stop[ended] = np.minimum(stop[ended], replaced)
        ranges = WindowRanges(
            every, self._first_row_after_fact(facts, every, group, time), stop, len(self.rows)
        )
        return self._without_own_versions(ranges.where(ranges.start < ranges.stop), facts, group)

    def _without_own_versions(
        self, ranges: WindowRanges, facts: pa.RecordBatch, group: np.ndarray
    ) -> WindowRanges:
        """Splits each range so that it skips the other versions of the fact's own transaction."""
        versioned = np.flatnonzero(
            pc.or_(pc.not_equal(self.rows["role"], "first"), self.rows["replaced_at"].is_valid())
        )
        if not len(versioned):
            return ranges
        has_versions = np.zeros(len(self._group_starts), bool)
        has_versions[self._group_starts.searchsorted(versioned, "right") - 1] = True
        others, own = ranges.of(~has_versions[group]), ranges.of(has_versions[group])
        resent, stride = sortable_ids(self.rows, versioned), ranges.row_count + 1
        holes = np.sort(codes(resent, resent.unique()) * stride + versioned)
        shift = codes(sortable_ids(facts, own.fact), resent.unique()) * stride
        first, last = holes.searchsorted(shift + own.start), holes.searchsorted(shift + own.stop)
        pieces = last - first + 1
        owner = np.arange(len(pieces)).repeat(pieces)
        hole = np.arange(len(owner)) - (pieces.cumsum() - pieces)[owner] + first[owner]
        hole_index = np.append(holes % stride, 0)
        start = np.where(hole == first[owner], own.start[owner], hole_index[hole - 1] + 1)
        stop = np.where(hole == last[owner], own.stop[owner], hole_index[hole])
        return others + WindowRanges(own.fact[owner], start, stop, ranges.row_count).where(start < stop)

    def elapsed(self, since: np.ndarray, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's time since `since`, in hundredths of `unit`, and whether `since` is known."""
        known = since != NONE
        return (self.time - np.where(known, since, self.time)) * 100 // unit, known
