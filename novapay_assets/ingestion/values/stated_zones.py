"""Parses times in the time zone that their file states, in a field of each row or in the column's name."""

from collections.abc import Callable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.mapping.columns import key, place, zone_field
from novapay_assets.ingestion.reader.rows import matches, only, tidy
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.ingestion.values import zones
from novapay_assets.ingestion.values.texts import unwrapped
from novapay_assets.ingestion.values.times import HAS_CLOCK, Clock

_IGNORE = 'timezone_column = ""'


def read_times(
    texts: pa.Array,
    *,
    ours: str,
    clock: Clock,
    columns: Mapping[str, pa.Array],
    source: Source,
    complain: Callable[[pa.Array, str], None],
) -> pa.Array:
    """Parses the times of our column `ours`, and reports each problem with a zone.

    A time's zone is the first of these that exists: the zone in its text, the zone in its row, the zone in
    its column's name, and the feed's zone.
    """
    settings, mapping = source.settings, place(columns, source)
    header_zones = (zones.in_name(name, clock.zone)[1] for name in mapping.of([ours]))
    header_zone, field = next(filter(None, header_zones), None), zone_field(mapping, source)
    times = clock.times(texts)

    def in_zones(names: pa.Array, problem: str | None) -> pa.Array:
        """Returns the times in the zones in `names`. Without a `problem`, an unknown name is ignored."""
        names = names if "%H" in (clock.date_format or "") else only(names, matches(texts, HAS_CLOCK))
        zoned = pc.if_else(names.is_valid(), clock.times_in(texts, names), times)
        if problem is None:
            return pc.coalesce(zoned, times)
        complain(pc.and_(times.is_valid(), zoned.is_null()), problem)
        return zoned

    if header_zone:
        problem = f"the name of {ours} has a zone of which there are several: set timezone"
        times = in_zones(pa.repeat(header_zone, len(texts)), problem)
    if not field and settings.timezone_column:
        return in_zones(pa.repeat("", len(texts)), "it lacks the field that timezone_column names")
    if not field:
        return times

    # A field called "Zone" may also be a sales region.
    may_be_region = key(field) == "zone" and not settings.timezone_column
    problem = f'"{field}" names no known zone, or several: set timezone, or {_IGNORE}'
    zoned = in_zones(tidy(unwrapped(columns[field])), None if may_be_region else problem)
    if settings.timezone_column or not (header_zone or settings.timezone):
        return zoned
    # The field may hold the payer's zone and not that of the time, so it cannot overrule another zone.
    differs = pc.not_equal(zoned, times).fill_null(False)
    other = "the zone in the column's name" if header_zone else "the timezone setting"
    advice = f'set timezone_column = "{field}" to go by the field, or {_IGNORE}'
    complain(differs, f'"{field}" and {other} disagree: {advice}')
    return only(zoned, pc.invert(differs))
