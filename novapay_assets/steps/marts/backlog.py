"""The quarantine as a mart: its daily ledger."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.tables import QUARANTINE_EVENTS
from novapay_assets.lake.tables.schema import COUNT, DATE, REAL, TEXT, TOTAL, Mart, column
from novapay_assets.payments import backlog
from novapay_assets.steps.known import Known
from novapay_assets.steps.marts.definition import Definition

_LINES = {
    "opening": "held when the day began",
    "entered": "that entered",
    "amended": "that a fix or a setting changed, and left held: new less old",
    "released": "that left for the books",
    "written_off": "that were written off",
    "superseded": "that a sound resend made needless",
    "duplicate": "that repeated another",
    "closing": "held when the day ended",
}

_MART = Mart(
    "mart_quarantine",
    "The backlog by day and currency: opening + entered + amended − each kind of exit = closing.",
    (
        column("business_date", DATE, "The day on which the batches ran, in the business time zone."),
        column("currency", TEXT, "As the records state it; null if they state none."),
        *(column(f"{line}_records", COUNT, f"The records {which}.") for line, which in _LINES.items()),
        *(column(f"{line}_amount", TOTAL, f"The amount of those {which}.") for line, which in _LINES.items()),
        column("exit_rate", REAL, "Of the records that had to wait, the share that left that day."),
    ),
    sliced_by="business_date",
)


def _rows(known: Known, after: int) -> DataFrame:
    lake, zone = known.lake, ZoneInfo(known.timezone)
    if not known.batch:
        return lake.empty(_MART)
    starts = known.journal.start_times(known.batch)
    day_of = {batch: start.astimezone(zone).date() for batch, start in starts.items()}
    first, last = day_of[1], day_of[known.batch]
    days = pa.table({"business_date": [first + timedelta(n) for n in range((last - first).days + 1)]})
    dated = lake.frame(pa.table({"batch": list(day_of), "business_date": list(day_of.values())}))
    moved = backlog.movements(known.facts(QUARANTINE_EVENTS)).join(dated, "batch", "inner")
    # The days before that of the last publication can no longer change.
    return backlog.ledger(moved, lake.frame(days)).where(F.col("business_date") >= day_of[max(after, 1)])


BACKLOG = Definition(_MART, _rows)
