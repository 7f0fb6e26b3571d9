"""The quarantine: events, and the state that they add up to."""

from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import QUARANTINE
from novapay_assets.lake.frames import null
from novapay_assets.lake.schema import TEXT

_EVENT = ["position", "batch"]


def has_changed() -> Column:
    """Of a record that was held, and still is."""
    other_codes = F.array_join("codes", ",") != F.array_join("open_rules", ",")
    return F.col("touched") | F.col("amended") | other_codes


def events(judged: DataFrame, at: datetime) -> DataFrame:
    """A row for each record that enters, changes or leaves."""
    verdict, is_new = F.col("verdict"), F.col("entered_at").isNull()
    is_open = verdict == "open"
    changed = ~is_open | has_changed()
    return judged.where(F.when(is_new, verdict != "booked").otherwise(changed)).withColumns(
        {
            "status": F.when(verdict == "booked", "released").otherwise(verdict),
            "rules_violated": F.coalesce("rules_violated", "codes"),
            "open_rules": F.when(is_open, F.col("codes")).otherwise(F.array_compact(F.array(null(TEXT)))),
            "entered_at": F.coalesce("entered_at", F.lit(at)),
            "left_at": F.when(~is_open, F.lit(at)),
        }
    )


def _turns(events: DataFrame) -> DataFrame:
    """A record has at most one event in a batch. A window would be slow over so many records."""
    return events.groupBy("position").agg(
        F.max("batch").alias("batch"), F.max(F.col("status") != "open").alias("is_closed")
    )


def last_events(events: DataFrame) -> DataFrame:
    return events.join(_turns(events), _EVENT, "left_semi")


def open_records(events: DataFrame) -> DataFrame:
    return events.where(F.col("status") == "open").join(
        _turns(events).where(~F.col("is_closed")), _EVENT, "left_semi"
    )


def state(events: DataFrame) -> DataFrame:
    """Rows of `quarantine`."""
    values = ("transaction_id", "amount", "currency", "transaction_date")
    flat = events.withColumns({name: F.col(f"transaction.{name}") for name in values})
    return last_events(flat.select(*QUARANTINE.names))


MEASURES = ("records", "amount")


def currency_account(currency: Column) -> Column:
    """What a record is counted under. A column of ids taken for currencies must not open an account each."""
    return F.when(currency.rlike("^[^0-9]{1,8}$"), currency)
