"""Detects local times in a report whose file name should give their time zone, and does not."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.ingestion.values.texts import matches
from novapay_assets.ingestion.values.times import HAS_TIME_OF_DAY


def _times_in(zone: str, values: Values) -> pa.Array:
    source = replace(values.source, timezone=zone)
    return Values(values.columns, values.count, source, values.conventions).time("transaction_date")


def _has_local_times(values: Values) -> bool:
    """Returns whether any time of day depends on the zone in which it is read."""
    differs = pc.not_equal(_times_in("UTC", values), _times_in("Asia/Tokyo", values))
    return bool(pc.and_(differs, matches(values.text("transaction_date"), HAS_TIME_OF_DAY)).true_count)


def misreadings(source: Source, read_again: Callable[[], Iterable[Values]]) -> Iterator[str]:
    """Yields the reason to refuse the file if its times have no known zone."""
    if not source.settings.timezone_in_file_name or source.settings.timezone:
        return
    # An export writes all its times in one way, so the first rows are enough.
    first = next(iter(read_again()), None)
    if first and not first.conventions.zone_in_file_name and _has_local_times(first):
        yield (
            "its times have no zone, and its name does not end in one, such as _UTC.csv. Keep the name that "
            'the provider gave it, or set the zone that it was exported in, as in timezone = "UTC".'
        )
