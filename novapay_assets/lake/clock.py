"""The wall clock, and the correction of times that were stored while the host's clock was wrong.

Each batch stores the time at which it started. The age of a held record, a feed's silence and the days of
`mart_quarantine` all come from those times. If the clock was wrong for some passes, the times are out of
order. `corrected_times` then trusts the largest set of them that is in order, and replaces the others.

The simpler rules each fail in one direction, and would need a person to notice and override the time:

- If a time may never be earlier than the previous one, one pass on a clock that is a year ahead dates the
  next year's batches to that moment. Until then no held record ages, and no feed is reported as silent.
- If a time may never be later than the next one, one pass on a clock that is a year behind makes every held
  record look a year old, and adds a year of days to `mart_quarantine`.
"""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta


def now() -> datetime:
    return datetime.now(UTC)


def is_due(last: datetime, every: timedelta) -> bool:
    """Returns whether a periodic task that last ran at `last` should run again.

    A `last` in the future came from a wrong clock and must not delay the task, so the task is then due too.
    """
    return not timedelta(0) <= now() - last < every


def corrected_times(times: Sequence[datetime], until: datetime | None = None) -> list[datetime]:
    """Corrects times that were recorded one after another, so that they never decrease or exceed `until`.

    A time that is not trusted becomes the next trusted time, or the last trusted time if none follows.
    """
    trusted = _longest_ordered_subsequence(times, until)
    replacement = times[max(trusted)] if trusted else until
    corrected = []
    for index in reversed(range(len(times))):
        if index in trusted:
            replacement = times[index]
        assert replacement
        corrected.append(replacement)
    return corrected[::-1]


def _longest_ordered_subsequence(times: Sequence[datetime], until: datetime | None) -> set[int]:
    """Returns the indexes of the longest non-decreasing subsequence of the times that are at most `until`."""
    # Patience sorting: `piles[n]` has the indexes at which a subsequence of n + 1 times ends. Within a pile,
    # the times decrease.
    piles: list[list[int]] = []
    for index, time in enumerate(times):
        if until is None or time <= until:
            length = bisect_right(piles, time, key=lambda pile: times[pile[-1]])
            if length == len(piles):
                piles.append([])
            piles[length].append(index)
    if not piles:
        return set()

    # Several subsequences can be equally long. Walk back from `until`, or else from the most recently
    # recorded end of one, and take from each pile the latest time that fits.
    chosen = set()
    next_time, next_index = until or times[piles[-1][-1]], len(times)
    for pile in reversed(piles):
        next_index = next(index for index in pile if times[index] <= next_time and index < next_index)
        next_time = times[next_index]
        chosen.add(next_index)
    return chosen
