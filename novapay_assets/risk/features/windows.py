"""Window features in NumPy, without the engines' window functions.

The transactions to score are sorted by customer (or merchant) and then by time. That order is the line, an
index in it is a place, and one customer's places are a group. A fact is an earlier transaction or a label.
The places whose window holds a fact are consecutive: they are its span, and are said to see it. A feature is
a sum or a maximum over the spans that cover a place, which takes about linear time however large a group is.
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
# No window of transactions is longer.
MONTH = 30 * DAY
EVER = 2**61
NONE = np.iinfo(np.int64).min


def micros(times: pa.Array) -> np.ndarray:
    return times.cast(pa.int64()).to_numpy()


def codes(values: pa.Array, among: pa.Array) -> np.ndarray:
    """Each value's index among distinct others; -1 for a null, or for one that is not there."""
    return pc.index_in(values, among, skip_nulls=True).fill_null(-1).to_numpy().astype(np.int64)


def names(rows: pa.RecordBatch, chosen: np.ndarray) -> pa.Array:
    """Texts that compare as (feed, transaction_id) does."""
    parts = (rows[name].take(chosen).cast(pa.string()) for name in ("feed", "transaction_id"))
    return pc.binary_join_element_wise(*parts, "\0")


@dataclass(frozen=True)
class Spans:
    """Fact `fact[i]` is seen by the places from `start[i]` up to, but without, `stop[i]`."""

    fact: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    places: int

    def where(self, kept: np.ndarray) -> "Spans":
        if kept.all():
            return self
        kept = np.flatnonzero(kept)
        return Spans(self.fact[kept], self.start[kept], self.stop[kept], self.places)

    def of(self, facts: np.ndarray) -> "Spans":
        """The spans of the facts that are marked true."""
        return self.where(facts[self.fact])

    def within(self, start: np.ndarray | int, stop: np.ndarray | int) -> "Spans":
        cut = replace(self, start=np.maximum(self.start, start), stop=np.minimum(self.stop, stop))
        return cut.where(cut.start < cut.stop)

    def __add__(self, other: "Spans") -> "Spans":
        joined = zip((self.fact, self.start, self.stop), (other.fact, other.start, other.stop), strict=True)
        fact, start, stop = map(np.concatenate, joined)
        return Spans(fact, start, stop, self.places)

    def last_of(self, kinds: np.ndarray) -> "Spans":
        """Of the facts of one kind, each place sees only the last."""
        has_rival = np.bincount(kinds)[kinds] > 1
        rivals, line = self.of(has_rival), self.places + 1
        # Between two edges the same facts are seen, so each such stretch counts as one place.
        edges = np.unique(rivals._edges(kinds))
        shift = kinds[rivals.fact] * line
        first, last = (edges.searchsorted(shift + edge) for edge in (rivals.start, rivals.stop))
        winner = Spans(rivals.fact, first, last, len(edges)).largest(np.arange(len(kinds)))
        won = np.flatnonzero(winner != NONE)
        return self.of(~has_rival) + Spans(winner[won], edges[won] % line, edges[won + 1] % line, self.places)

    def count(self) -> np.ndarray:
        opened, closed = (np.bincount(edge, minlength=self.places + 1) for edge in (self.start, self.stop))
        return (opened - closed).cumsum()[:-1]

    def total(self, values: np.ndarray) -> np.ndarray:
        values = exact_integers.with_room(
            values[self.fact], exact_integers.magnitude(values) * len(self.fact)
        )
        steps = np.zeros(self.places + 1, values.dtype)
        np.add.at(steps, self.start, values)
        np.subtract.at(steps, self.stop, values)
        return steps.cumsum()[:-1]

    def largest(self, values: np.ndarray) -> np.ndarray:
        """For each place, the largest value among the facts that it sees, or NONE if it sees none."""
        # A span is two overlapping blocks of a power of two; each block hands its value down to its halves.
        level = np.frexp(self.stop - self.start)[1] - 1
        best = np.full(self.places, NONE)
        for power in range(level.max(initial=-1), -1, -1):
            size, blocks = 1 << power, self.where(level == power)
            best[size:] = np.maximum(best[size:], best[:-size])
            for edge in (blocks.start, blocks.stop - size):
                np.maximum.at(best, edge, values[blocks.fact])
        return best

    def _edges(self, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sorted starts and the sorted stops, shifted so that no two kinds share a place."""
        shift = kinds[self.fact] * (self.places + 1)
        return np.sort(shift + self.start), np.sort(shift + self.stop)

    def count_of(self, kinds: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """How many facts of its wanted kind each place sees."""
        starts, stops = self._edges(kinds)
        asked = wanted * (self.places + 1) + np.arange(self.places)
        return starts.searchsorted(asked, "right") - stops.searchsorted(asked, "right")

    def distinct(self, kinds: np.ndarray) -> np.ndarray:
        """How many kinds each place sees. A negative kind stands for a null, and is not counted."""
        starts, stops = self.of(kinds >= 0)._edges(kinds)
        # The spans of one kind are trimmed so that they do not overlap, and the kind counts once.
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        line = self.places + 1
        return Spans(starts, starts % line, stops % line, self.places).count()

    def first_above(self, ranks: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each place: how many facts that it sees rank above its floor, and the lowest such rank."""
        powers = range(int(max(ranks.max(initial=0), floor.max(initial=0)) + 1).bit_length())
        # The ranks up to a floor are a few blocks, each of a power of two.
        bound, below = floor + 1, np.zeros(self.places, np.int64)
        for power in powers:
            below += (bound >> power & 1) * self.count_of(ranks >> power, (bound >> power) - 1)
        above, lowest = self.count() - below, np.zeros(self.places, np.int64)
        for power in reversed(powers):
            in_block = self.count_of(ranks >> power, lowest >> power)
            passed = in_block <= below
            below -= in_block * passed
            lowest += passed.astype(np.int64) << power
        return above, lowest


class Line:
    """Transactions in the order of scoring, by one key."""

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
        # Group and time make one sorted number. It holds the time's rank, as the time would overflow it.
        self._sort_keys = self.group * len(self._moments) + rank
        self._firsts = self.group.searchsorted(np.arange(len(self._keys) + 2))

    def groups(self, facts: pa.RecordBatch) -> np.ndarray:
        """The group of each fact; one past the last for a fact that concerns nobody here."""
        group = codes(facts[self._key], self._keys)
        return np.where(group < 0, len(self._keys), group)

    def after(self, group: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The group's first place that is later than the time."""
        # Most times are before the whole line or after it, and need no search.
        found = self._firsts[group + (time >= self._latest)]
        among = np.flatnonzero((time >= self._earliest) & (time < self._latest))
        rank = self._moments.searchsorted(time[among], "right")
        found[among] = self._sort_keys.searchsorted(group[among] * len(self._moments) + rank)
        return found

    @cached_property
    def knowledge(self) -> np.ndarray:
        """Group and batch as one number. It is sorted, unless a transaction came late."""
        return self.group * POSITIONS_PER_BATCH + self.rows["batch"].to_numpy()

    def knowing(self, group: np.ndarray, batch: pa.Array) -> np.ndarray:
        """The group's first place that was scored in that batch or after. None was, in a null one."""
        numbers = batch.fill_null(POSITIONS_PER_BATCH - 1).to_numpy()
        own = self.rows["batch"].to_numpy()
        # As with times, most need no search.
        found = self._firsts[group + (numbers > own.max())]
        among = np.flatnonzero((numbers > own.min()) & (numbers <= own.max()))
        found[among] = self.knowledge.searchsorted(group[among] * POSITIONS_PER_BATCH + numbers[among])
        return found

    def until(self, spans: Spans, group: np.ndarray, time: np.ndarray) -> Spans:
        """The spans, each cut after the last place that is at or before its fact's `time`."""
        spans = spans.of(time >= self._earliest)
        return spans.within(0, self.after(group[spans.fact], time[spans.fact]))

    def _behind(
        self, facts: pa.RecordBatch, chosen: np.ndarray, group: np.ndarray, time: np.ndarray
    ) -> np.ndarray:
        """The first place that is later than a fact by (time, feed, transaction_id)."""
        high = self.after(group, time)
        tied = np.flatnonzero(self.time[high - 1] == time)
        low = self.after(group[tied], time[tied] - 1)
        while (undecided := low < high[tied]).any():
            tied, low = tied[undecided], low[undecided]
            middle = (low + high[tied]) // 2
            is_later = np.asarray(pc.greater(names(self.rows, middle), names(facts, chosen[tied])))
            high[tied[is_later]] = middle[is_later]
            low = np.where(is_later, low, middle + 1)
        return high

    def spans(self, facts: pa.RecordBatch, group: np.ndarray, reach: int = MONTH) -> Spans:
        """Each transaction's span: its group's places within reach after it, up to its `replaced_at`."""
        time, every = micros(facts["as_at"]), np.arange(len(facts))
        stop = self.after(group, time + reach)
        ended = np.flatnonzero(facts["replaced_at"].is_valid())
        replaced = self._behind(facts, ended, group[ended], micros(facts["replaced_at"].take(ended)))
        stop[ended] = np.minimum(stop[ended], replaced)
        spans = Spans(every, self._behind(facts, every, group, time), stop, len(self.rows))
        return self._without_own(spans.where(spans.start < spans.stop), facts, group)

    def _without_own(self, spans: Spans, facts: pa.RecordBatch, group: np.ndarray) -> Spans:
        """Cuts each span around the other versions of its own transaction."""
        again = np.flatnonzero(
            pc.or_(pc.not_equal(self.rows["role"], "first"), self.rows["replaced_at"].is_valid())
        )
        if not len(again):
            return spans
        has_versions = np.zeros(len(self._firsts), bool)
        has_versions[self._firsts.searchsorted(again, "right") - 1] = True
        others, own = spans.of(~has_versions[group]), spans.of(has_versions[group])
        resent, line = names(self.rows, again), spans.places + 1
        holes = np.sort(codes(resent, resent.unique()) * line + again)
        shift = codes(names(facts, own.fact), resent.unique()) * line
        first, last = holes.searchsorted(shift + own.start), holes.searchsorted(shift + own.stop)
        pieces = last - first + 1
        whose = np.arange(len(pieces)).repeat(pieces)
        hole = np.arange(len(whose)) - (pieces.cumsum() - pieces)[whose] + first[whose]
        place = np.append(holes % line, 0)
        start = np.where(hole == first[whose], own.start[whose], place[hole - 1] + 1)
        stop = np.where(hole == last[whose], own.stop[whose], place[hole])
        return others + Spans(own.fact[whose], start, stop, spans.places).where(start < stop)

    def elapsed(self, since: np.ndarray, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """Each place's time after `since`, in hundredths of a unit, and whether `since` is known."""
        known = since != NONE
        return (self.time - np.where(known, since, self.time)) * 100 // unit, known
