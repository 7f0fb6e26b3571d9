"""Cases: a customer's burst of alerts is one piece of work."""

from datetime import timedelta

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import shared_window

GAP = timedelta(hours=3)


def days_reached() -> Column:
    """A case is traced back through the day before at most, so that a day's cases need only two days."""
    return F.array("business_date", F.date_add("business_date", 1))


def with_case(flagged: DataFrame) -> DataFrame:
    """Adds `case_id`. A transaction without a customer is a case of its own."""
    whose = F.coalesce("customer_id", "record_id")
    seen = flagged.withColumn("for_day", F.explode(days_reached()))
    in_time = shared_window(whose, whose, "for_day", "as_at", "position", "batch")
    is_same = (F.lag(whose).over(in_time) == whose) & (F.lag("for_day").over(in_time) == F.col("for_day"))
    since_last = F.unix_micros("as_at") - F.lag(F.unix_micros("as_at")).over(in_time)
    opens = F.coalesce(~is_same | (since_last > GAP // timedelta(microseconds=1)), F.lit(True))
    opener = F.last("opener", ignorenulls=True).over(in_time.rowsBetween(Window.unboundedPreceding, 0))
    return (
        seen.withColumn("opener", F.when(opens, F.col("record_id")))
        .withColumn("case_id", opener)
        .where(F.col("for_day") == F.col("business_date"))
        .drop("for_day", "opener")
    )
