"""Times that were stamped by a host's clock, which may have been wrong for a while."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta


def now() -> datetime:
    return datetime.now(UTC)


def is_due(last: datetime, every: timedelta) -> bool:
    """A last time that lies in the future came from a wrong clock, and must not put the next one off."""
    return not timedelta(0) <= now() - last < every


def _agreeing(times: Sequence[datetime], until: datetime | None) -> set[int]:
    """The indexes of the longest series of times that never goes back."""
    # For each length, the indexes at which a series of that length ends. Their times descend.
    ends: list[list[int]] = []
    for index, time in enumerate(times):
        if until is None or time <= until:
            length = bisect_right(ends, time, key=lambda indexes: times[indexes[-1]])
            if length == len(ends):
                ends.append([])
            ends[length].append(index)
    # Of equally long series, the one with the smallest steps back from the present, or from the last batch.
    series: set[int] = set()
    later = (until or times[ends[-1][-1]], len(times)) if ends else None
    for indexes in reversed(ends):
        assert later
        index = next(each for each in indexes if times[each] <= later[0] and each < later[1])
        series.add(index)
        later = times[index], index
    return series


def in_order(times: Sequence[datetime], until: datetime | None = None) -> list[datetime]:
    """Times that were stamped one after another, mended so that they never go back, nor pass `until`.

    The clock is believed where most of its stamps agree. Any other stamp takes the next one that is believed.
    """
    believed = _agreeing(times, until)
    latest = times[max(believed)] if believed else until
    mended = []
    for index in reversed(range(len(times))):
        latest = times[index] if index in believed else latest
        assert latest
        mended.append(latest)
    return mended[::-1]
