"""Parses dates and times as people write them. The order of day and month is never guessed.

Arrow parses the common forms a column at a time. Each distinct text that remains is parsed in Python.
"""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.cards.detection import is_card
from novapay_assets.ingestion.mapping.columns import unaccented
from novapay_assets.ingestion.reader.rows import each_distinct, matches, only
from novapay_assets.ingestion.values import zones
from novapay_assets.lake.schema import DATE, TEXT, TIME

DAY_FIRST, MONTH_FIRST = "day first", "month first"
# A date that starts with its day or its month.
NUMERIC = r"^[^0-9]*[0-9]{1,2}[-/. ]+[0-9]{1,2}[-/. ]+[0-9]{2}"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = {
    name: number
    for number, names in enumerate(
        (
            "jan january janv janvier januar enero ene",
            "feb february fev fevr fevrier februar febrero",
            "mar march mars marz mrz marzo",
            "apr april avr avril abril abr",
            "may mai mayo",
            "jun june juin juni junio",
            "jul july juil juillet juli julio",
            "aug august aout agosto ago",
            "sep sept september septembre septiembre",
            "oct october octobre okt oktober octubre",
            "nov november novembre noviembre",
            "dec december decembre dez dezember diciembre dic",
        ),
        start=1,
    )
    for name in names.split()
}
_WEEKDAY = (
    r"(?:(?:(?:mon|tue|wed|thu|fri|sat|sun|lun|mer|jeu|ven|sam|dim|die|mit|don|fre|son|mie|jue|vie|sab|dom)"
    r"[a-z]*|mar(?:di|tes)?|mo|di|mi|do|fr|sa|so)\.?,? (?:le |den )?)?"
)
_TIME_OF_DAY = (
    r"(?:(?:t|,? (?:at |a |- )?)(?P<hour>\d{1,2})"
    r"(?:[:h.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|(?= ?[ap]\.?m))"
    r"(?: ?(?P<half>[ap])\.?m\.?)?)?"
)
_ZONE = (
    r"(?: ?(?P<zone>[a-z]{1,4}))??"
    # After a date alone, "-10:00" could also be the time of day, so it is not read as an offset.
    r"(?:(?<=z)\[.*\]|(?(hour)|(?= ?\+\d\d:?\d\d$)) ?"
    r"(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?"
    r"(?: [a-z]{3,4}| ?\[.*\]| \(.*\))?)?"
)
# The accepted spellings. In the first, `a` and `b` are the day and the month, in either order.
_SPELLINGS = [
    re.compile(_WEEKDAY + day + _TIME_OF_DAY + end, re.ASCII)
    for day, end in (
        (r"(?P<a>\d\d?)(?P<mark>[-/. ]) ?(?P<b>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)", _ZONE),
        (r"(?P<year>\d{4})[-/.](?P<month>\d\d?|[a-z]{3,9})[-/.](?P<day>\d\d?)", _ZONE),
        (r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)", _ZONE),
        (
            r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.| de)?[-/ ]?(?P<month>[a-z]{3,10})\.?,?(?: de)?[-/ ]?"
            r"(?P<year>\d{4}|\d\d)",
            _ZONE,
        ),
        (r"(?P<month>[a-z]{3,9})\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ](?P<year>\d{4})", _ZONE),
        (r"(?P<month>[a-z]{3}) (?P<day>\d\d?)", r" (?P<year>\d{4})" + _ZONE),
        (r"(?P<month>[a-z]{3}) (?P<day>\d\d?)", _ZONE + r" (?P<year>\d{4})"),
    )
]

# This matches only dates that exist, since one that does not fails Arrow's cast of the whole column.
# 29 February is left to Python.
_ISO_DAY = (
    r"^(19[7-9]\d|2\d\d\d)-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
)
_ISO_TIME = r"[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?"
_ISO_OFFSET = r"(Z|[-+](0\d|1[0-4])(:?[0-5]\d)?)$"
_QUARTER_HOUR_US = 900_000_000
# An offset that no place uses. A time that it does not move must have a zone in its own text.
_PROBE_ZONE = timezone(timedelta(hours=-13))
# Matches a text that has a time of day. A date alone names a day, which a zone in a field or in a column's
# name must not move.
HAS_CLOCK = r":|[0-9][hT][0-9]|[0-9]{12}|^[0-9]{5}[.,]| [0-9]{1,2}\.[0-9]{2}|[0-9] ?(?i:[ap]\.?m)"


def _normalize(text: str) -> str:
    return " ".join(unaccented(text).lower().split())


def _from_number(text: str) -> datetime | None:
    """Parses a number as a compact date and time, a spreadsheet's serial date or a Unix timestamp."""
    whole, number = text.replace(",", ".").partition(".")[0], Decimal(text.replace(",", "."))
    if len(whole) in (12, 14) and whole == text and text.startswith(("19", "20")):
        return _from_spelling(f"{text[:8]}t{text[8:]}", None, UTC)
    # A spreadsheet's count of days, for the years 2000 to 2099.
    if 36526 <= number < 73051:
        return datetime(1899, 12, 30) + timedelta(seconds=round(number * 86400))  # noqa: DTZ001
    # Timestamps before September 2001 are not read. In milliseconds, they have as many digits as the compact
    # date 250314103000.
    per_second = {10: 1, 13: 10**3, 16: 10**6, 19: 10**9}.get(len(whole))
    if per_second is None or whole[0] == "0":
        return None
    # Read as a timestamp, a card number is a time in 2039 or later, and would be stored in that form.
    if is_card(whole) and (len(whole) == 16 or whole[0] != "2"):
        return None
    return _EPOCH + timedelta(microseconds=int(number * 10**6 / per_second))


def _zone_of(part: dict[str, str], wall: datetime, feed_zone: tzinfo) -> tzinfo | None:
    """Returns the zone in a matched spelling, if any. Raises ValueError if the zone is unknown."""
    name = part["zone"]
    if part["sign"]:
        if name not in (None, "utc", "gmt"):
            raise ValueError(name)
        offset = timedelta(hours=int(part["hours"]), minutes=int(part["minutes"] or 0))
        return timezone(-offset if part["sign"] == "-" else offset)
    if name is None:
        return None
    if zone := zones.abbreviated(name, wall, feed_zone):
        return zone
    raise ValueError(name)


def _from_spelling(text: str, order: str | None, feed_zone: tzinfo) -> datetime | None:
    """Parses a text in one of `_SPELLINGS`. A date such as 03/04/2025 needs the `order` of day and month."""
    found = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if not found:
        return None
    part = found.groupdict()
    if "a" in part:
        if order is None:
            return None
        day, month = (part["a"], part["b"]) if order == DAY_FIRST else (part["b"], part["a"])
    else:
        day, month = part["day"], part["month"]
    year, hour = int(part["year"]), int(part["hour"] or 0)
    if len(part["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if part["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (part["half"] == "p")
    minute_to_microsecond = (
        int(part["minute"] or 0),
        int(part["second"] or 0),
        int((part["fraction"] or "")[:6].ljust(6, "0")),
    )
    try:
        wall = datetime(year, _MONTHS.get(month) or int(month), int(day), hour, *minute_to_microsecond)  # noqa: DTZ001
        return wall.replace(tzinfo=_zone_of(part, wall, feed_zone))
    except (KeyError, ValueError, OverflowError):
        return None


def _split_zone_name(text: str, feed_zone: tzinfo) -> tuple[str, tzinfo | None]:
    """Splits a trailing zone name, such as Europe/Zurich or Eastern Time (US & Canada), from a text."""
    text = text.removesuffix("]").replace("[", " ")
    for gap in re.finditer(r" (?=[A-Za-z(])", text):
        if zone := zones.named(text[gap.end() :], feed_zone):
            return text[: gap.start()].rstrip(), zone
    return text, None


def orders_of(text: str) -> set[str] | None:
    """Returns the orders of day and month in which a numeric date is valid.

    Returns None if both orders give the same result, as for 03/03/2025, since such a date is no evidence.
    """
    day = re.search(r"\d\d?[-/. ]+\d\d?[-/. ]+(\d{4}|\d\d)", text)
    both = {order: _from_spelling(day[0], order, UTC) if day else None for order in (DAY_FIRST, MONTH_FIRST)}
    return {order for order in both if both[order]} if both[DAY_FIRST] != both[MONTH_FIRST] else None


def year_may_lead(text: str) -> bool:
    """Returns whether the date is like 25-03-14, in which the year may come first or last."""
    return re.match(r"\s*\d\d-\d\d-\d\d(?!\d)", text) is not None


@dataclass(frozen=True)
class Clock:
    """Parses the dates and times of one column."""

    # The zone of the times that do not state their own.
    zone: tzinfo
    date_format: str | None
    # The order of day and month that the survey of the file found, if any.
    settled_order: str | None

    @cached_property
    def order(self) -> str | None:
        """Returns the order of day and month: that of `date_format` if it is set, and else the survey's."""
        if self.date_format is None:
            return self.settled_order
        starts = re.match(r"%([dm])\W+%[dm]\W+%[Yy]", self.date_format)
        return {"d": DAY_FIRST, "m": MONTH_FIRST}[starts[1]] if starts else None

    @cached_property
    def _format_is_standard(self) -> bool:
        """Returns whether `date_format` is unset, or agrees with the built-in spellings."""
        return self.date_format is None or bool(self.order) or self.date_format.startswith("%Y-%m-%d")

    def _parse_with_format(self, text: str) -> datetime | None:
        if self.date_format == "%s" and re.fullmatch(r"[0-9]{1,13}(\.[0-9]+)?", text):
            number = Decimal(text)
            return _EPOCH + timedelta(microseconds=int(number * (10**6 if number < 10**10 else 10**3)))
        # strptime accepts a zone's name and then ignores it.
        if self.date_format is None or "%Z" in self.date_format:
            return None
        try:
            return datetime.strptime(text, self.date_format)  # noqa: DTZ007
        except (ValueError, re.error):
            return None

    def _parse_without_format(self, text: str) -> datetime | None:
        # A Unix timestamp may be written as a float. One that a spreadsheet has rounded to six digits is not
        # read.
        if re.fullmatch(r"[1-9]\.[0-9]{7,}e\+?(0?9|12)", text):
            return _from_number(f"{Decimal(text):f}")
        if re.fullmatch(r"([0-9]{5}|[0-9]{9,19})([.,][0-9]+)?", text):
            return _from_number(text)
        if self.order or self.date_format:
            return _from_spelling(text, self.order, self.zone)
        readings = {_from_spelling(text, order, self.zone) for order in (DAY_FIRST, MONTH_FIRST)} - {None}
        return readings.pop() if len(readings) == 1 and not year_may_lead(text) else None

    def _parse(self, text: str) -> datetime | None:
        if self._format_is_standard:
            return self._parse_without_format(_normalize(text)) or self._parse_with_format(text)
        return self._parse_with_format(text) or self._parse_without_format(_normalize(text))

    def written(self, text: str) -> datetime | None:
        """Parses one text, in the zone that it states or else in `zone`. Returns None if it is unreadable."""
        if len(text) > 100:
            return None
        time, zone = self._parse(text), None
        if time is None:
            text, zone = _split_zone_name(text, self.zone)
            time = self._parse(text) if zone else None
        if time is None or not 1900 <= time.year <= 9999:
            return None
        # When clocks change, a repeated time is read as the earlier one, and a skipped one moves forward.
        return time if time.tzinfo else time.replace(tzinfo=zone or self.zone)

    def _microseconds(self, text: str) -> int | None:
        time = self.written(text)
        # On the last day of 9999, the local date in some zones would be out of range.
        if time is None or time - _EPOCH >= datetime(9999, 12, 31, tzinfo=UTC) - _EPOCH:
            return None
        return (time - _EPOCH) // timedelta(microseconds=1)

    def _wall_to_utc(self, walls: pa.Array) -> pa.Array:
        """Converts wall-clock times in `zone` to UTC, both in microseconds."""
        # Arrow would use the host's zone rules, so Python supplies the offsets. One for each quarter of an
        # hour is enough, since clocks change only on a quarter.
        quarters, place = np.unique(walls.fill_null(0).to_numpy() // _QUARTER_HOUR_US, return_inverse=True)
        starts = (quarters * _QUARTER_HOUR_US).astype("datetime64[us]").tolist()
        offsets = np.array([self.zone.utcoffset(start) for start in starts], "timedelta64[us]")
        return pc.subtract(walls, offsets.astype(np.int64)[place])

    def _parse_with_arrow(self, texts: pa.Array) -> pa.Array:
        """Returns the times in the forms that Arrow can parse, in microseconds, and null for the others."""
        aware = matches(texts, _ISO_DAY + _ISO_TIME + _ISO_OFFSET)
        times = only(texts, aware).cast(TIME).cast(pa.int64())
        if times.null_count == texts.null_count:
            return times
        if self.order:
            as_iso = r"\3-\2-\1" if self.order == DAY_FIRST else r"\3-\1-\2"
            texts = pc.replace_substring_regex(texts, r"^(\d\d)[-/.](\d\d)[-/.](\d{4})", as_iso)
        local = only(texts, matches(texts, f"{_ISO_DAY}({_ISO_TIME})?$"))
        seconds = only(texts, matches(texts, r"^[1-9]\d{9}$")).cast(pa.int64())
        milliseconds = only(texts, matches(texts, r"^[1-9]\d{12}$")).cast(pa.int64())
        walls = self._wall_to_utc(local.cast(pa.timestamp("us")).cast(pa.int64()))
        return pc.coalesce(times, walls, pc.multiply(seconds, 10**6), pc.multiply(milliseconds, 10**3))

    def times(self, texts: pa.Array) -> pa.Array:
        """Returns each text's time in UTC, or null if it cannot be read."""
        times = (
            self._parse_with_arrow(texts) if self._format_is_standard else pa.nulls(len(texts), pa.int64())
        )
        if times.null_count > texts.null_count:
            times = pc.coalesce(
                times, each_distinct(only(texts, times.is_null()), self._microseconds, pa.int64())
            )
        return times.cast(TIME)

    def times_in(self, texts: pa.Array, names: pa.Array) -> pa.Array:
        """Returns the times in the zones that `names` gives. A time that needs an unknown zone is null."""
        named = {name: zones.named(name, self.zone) for name in names.drop_null().unique().to_pylist()}
        times = self.times(texts)
        for zone in set(named.values()) - {self.zone}:
            where = pc.is_in(names, pa.array([name for name in named if named[name] == zone], TEXT))
            own = replace(self, zone=zone or _PROBE_ZONE).times(texts.filter(where))
            # If the zone is unknown, keep only the times that state their own, which come out the same in any
            # zone.
            own = own if zone else only(own, pc.equal(own, times.filter(where)))
            times = pc.replace_with_mask(times, where, own)
        return times

    def dates(self, texts: pa.Array) -> pa.Array:
        """Returns each text's date as it is written. A rate's date names a day, so no time zone shifts it."""
        return each_distinct(texts, lambda text: (time := self.written(text)) and time.date(), DATE)
