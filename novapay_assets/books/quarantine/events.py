"""The quarantine: events, and the state that they add up to."""

from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import QUARANTINE
from novapay_assets.lake.engine.frames import null
from novapay_assets.lake.schema import TEXT

_EVENT = ["position", "batch"]


def has_changed() -> Column:
    """Whether a record that stays held has changed, and so needs an event."""
    other_codes = F.array_join("codes", ",") != F.array_join("open_rules", ",")
    return F.col("touched") | F.col("amended") | other_codes


def events(judged: DataFrame, at: datetime) -> DataFrame:
    """A row for each record that enters, changes or leaves."""
    fate, is_new = F.col("fate"), F.col("entered_at").isNull()
    is_open = fate == "open"
    changed = ~is_open | has_changed()
    return judged.where(F.when(is_new, fate != "booked").otherwise(changed)).withColumns(
        {
            "status": F.when(fate == "booked", "released").otherwise(fate),
            "rules_violated": F.coalesce("rules_violated", "codes"),
            "open_rules": F.when(is_open, F.col("codes")).otherwise(F.array_compact(F.array(null(TEXT)))),
            "entered_at": F.coalesce("entered_at", F.lit(at)),
            "left_at": F.when(~is_open, F.lit(at)),
        }
    )


def _last_batches(events: DataFrame) -> DataFrame:
    """The batch of each record's last event: it has at most one in a batch. A window would be slower."""
    return events.groupBy("position").agg(
        F.max("batch").alias("batch"), F.max(F.col("status") != "open").alias("is_closed")
    )


def last_events(events: DataFrame) -> DataFrame:
    return events.join(_last_batches(events), _EVENT, "left_semi")


def open_records(events: DataFrame) -> DataFrame:
    return events.where(F.col("status") == "open").join(
        _last_batches(events).where(~F.col("is_closed")), _EVENT, "left_semi"
    )


def state(events: DataFrame) -> DataFrame:
    """Rows of `quarantine`."""
    values = ("transaction_id", "amount", "currency", "transaction_date")
    flat = events.withColumns({name: F.col(f"transaction.{name}") for name in values})
    return last_events(flat.select(*QUARANTINE.names))


MEASURES = ("records", "amount")


def currency_account(currency: Column) -> Column:
    """The currency that a record is counted under. Ids that were read as currencies count as none."""
    return F.when(currency.rlike("^[^0-9]{1,8}$"), currency)
