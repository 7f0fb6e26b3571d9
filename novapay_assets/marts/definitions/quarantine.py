"""`mart_quarantine`: the daily ledger of held records, which `marts/quarantine_ledger.py` computes."""

from datetime import timedelta

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import QUARANTINE_EVENTS
from novapay_assets.lake.schema import COUNT, DATE, REAL, TEXT, TOTAL, Mart, column
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.marts import quarantine_ledger
from novapay_assets.marts.definitions.definition import Definition

_LINES = {
    "opening": "held when the day began",
    "entered": "that entered",
    "amended": "that a fix or a setting changed but did not release: new minus old",
    "released": "that were released to the books",
    "written_off": "that were written off",
    "superseded": "that a valid resend replaced",
    "duplicate": "that duplicated another record",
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


def _rows(snapshot: Snapshot, after: int) -> DataFrame:
    lake = snapshot.lake
    if not snapshot.batch:
        return lake.empty(_MART)
    starts = snapshot.commit_log.start_times(snapshot.batch)
    day_of = {batch: snapshot.day_of(start) for batch, start in starts.items()}
    first, last = day_of[1], day_of[snapshot.batch]
    days = pa.table({"business_date": [first + timedelta(n) for n in range((last - first).days + 1)]})
    dated = lake.frame(pa.table({"batch": list(day_of), "business_date": list(day_of.values())}))
    moved = quarantine_ledger.movements(snapshot.upto(QUARANTINE_EVENTS)).join(dated, "batch", "inner")
    # Only the day of the last published batch and later days can have changed.
    return quarantine_ledger.ledger(moved, lake.frame(days)).where(
        F.col("business_date") >= day_of[max(after, 1)]
    )


BACKLOG = Definition(_MART, _rows)
