"""The quarantine's daily ledger, computed from a few events."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
from pyspark.sql import functions as F

from novapay_assets.books.tables import QUARANTINE_EVENTS
from novapay_assets.lake.engine.frames import collect
from novapay_assets.marts import quarantine_ledger
from novapay_assets_tests.frames import frame

# Position, batch, status, amount, and whether the record was amended. Batch n runs on March n.
EVENTS = [
    (1, 1, "open", 10, False),
    (2, 1, "open", 20, False),
    (3, 1, "duplicate", 20, False),
    (1, 3, "open", 15, True),
    (2, 3, "released", 2, True),
    (1, 4, "written_off", 15, False),
]
COLUMNS = ("opening", "entered", "amended", "released", "written_off", "duplicate", "closing")


def test_each_day_opens_where_the_last_one_closed(spark):
    events = [
        {"position": position, "batch": batch, "entered_batch": 1, "status": status, "amended": amended}
        | {"transaction": {"amount": Decimal(amount), "currency": "EUR"}}
        for position, batch, status, amount, amended in EVENTS
    ]
    moved = quarantine_ledger.movements(frame(spark, QUARANTINE_EVENTS, events)).withColumn(
        "business_date", F.date_add(F.lit(date(2025, 2, 28)), F.col("batch").cast("int"))
    )
    days = spark.createDataFrame(pa.table({"business_date": [date(2025, 3, n) for n in range(1, 6)]}))
    rows = collect(quarantine_ledger.ledger(moved, days).orderBy("business_date"))
    assert [[row[f"{name}_amount"] for name in COLUMNS] for row in rows] == [
        [0, 50, 0, 0, 0, 20, 30],
        [30, 0, 0, 0, 0, 0, 30],
        [30, 0, 5, 20, 0, 0, 15],
        [15, 0, 0, 0, 15, 0, 0],
    ]
    assert [(row["closing_records"], row["exit_rate"]) for row in rows] == [(2, 0), (2, 0), (1, 0.5), (0, 1)]
