"""Builds small DataFrames with the schemas of the lake's tables, for tests of single transforms."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.engine.frames import spark_schema
from novapay_assets.reference.tables import FX_RATES

ARRIVAL = datetime(2025, 7, 1, 12, tzinfo=UTC)


def at(text):
    return text and datetime.fromisoformat(text).replace(tzinfo=UTC)


def frame(spark, table, rows):
    return spark.createDataFrame(pa.Table.from_pylist(rows, table.schema), spark_schema(table.schema))


def record(id="t", amount="10", when="2025-03-14T10:00", problem=None, feed="default", **values):
    """Returns a bronze record with a valid transaction. The arguments override its values."""
    valid = {"currency": "EUR", "merchant_name": "Shop", "type": "payment", "status": "approved", "extra": {}}
    stated = {"transaction_id": id, "amount": amount and Decimal(amount), "transaction_date": at(when)}
    return {"feed": feed, "problem": problem, "arrived_at": ARRIVAL, "transaction": valid | stated | values}


def bronze(spark, records, batch=1):
    """Returns the records as a bronze DataFrame, in the order given.

    A record's position is its index, plus 1000 for each batch after the first.
    """
    numbered = enumerate(records, 1000 * (batch - 1))
    return frame(
        spark, BRONZE, [{"batch": batch, "position": n, "record_id": f"r{n}", **row} for n, row in numbered]
    )


def quotes(spark, *rows):
    """Returns an `fx_rates` DataFrame. Each row is (currency, date, euros per unit), in order of arrival."""
    stated = [
        {
            "currency": currency,
            "rate_date": date.fromisoformat(day),
            "rate": Decimal(rate),
            "position": n,
            "batch": 1,
        }
        for n, (currency, day, rate) in enumerate(rows)
    ]
    return frame(spark, FX_RATES, stated)
