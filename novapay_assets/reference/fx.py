"""Which quote a transaction takes."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import first_of, look_up, spark_type
from novapay_assets.lake.schema import RATE
from novapay_assets.reference import money
from novapay_assets.reference.calendar import open_days
from novapay_assets.settings import Fx

_NEED = ["currency", "business_date"]


def business_date(moment: Column, timezone: str) -> Column:
    return F.to_date(F.from_utc_timestamp(moment, timezone))


def quotes_in(records: DataFrame) -> DataFrame:
    """The quotes of bronze records, each with its `rate` in euros per unit."""
    place = ("_line", "record_id", "position")
    stated = records.select(F.explode("quotes").alias("quote"), F.col("_file").alias("source"), *place)
    quotes = money.with_inverse(stated.select("quote.*", "source", *place))
    return quotes.withColumn("rate", F.coalesce("inverse", "rate")).drop("inverse")


def _usable_days(needs: DataFrame, fx: Fx) -> DataFrame:
    """For each need, the days whose quote it may take."""

    def expand(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        calendar = open_days(fx)
        for batch in batches:
            last = batch["business_date"].to_numpy(zero_copy_only=False)
            if fx.policy == "previous_day":
                last = np.busday_offset(last - np.timedelta64(1, "D"), 0, "backward", busdaycal=calendar)
            # Back over closed days only, so that a stale feed is never taken for a holiday.
            first = np.busday_offset(last, 0, "backward", busdaycal=calendar)
            spans = (last - first).astype(int)
            for back in range(spans.max(initial=0) + 1):
                days = pa.array(last - np.timedelta64(back, "D"), pa.date32())
                yield batch.append_column("rate_date", days).filter(pa.array(spans >= back))

    return needs.mapInArrow(expand, "currency string, business_date date, rate_date date")


def _needs(records: DataFrame) -> DataFrame:
    foreign = (F.col("currency") != "EUR") & F.col("business_date").isNotNull()
    return records.select(*_NEED).where(foreign).distinct()


def _newest(candidates: DataFrame) -> DataFrame:
    chosen = first_of(candidates, _NEED, F.desc("rate_date"), F.desc("position"))
    return chosen.select(*_NEED, "rate_date", F.col("rate").alias("applied_rate"), "per_eur")


def booking_rates(records: DataFrame, quotes: DataFrame, fx: Fx) -> DataFrame:
    """For each `currency` and `business_date` of the records, the quote that books it, if there is one."""
    return _newest(_usable_days(_needs(records), fx).join(quotes, ["currency", "rate_date"], "inner"))


def last_known_rates(records: DataFrame, quotes: DataFrame) -> DataFrame:
    """Likewise, the last quote dated before `business_date`: a score cannot wait for 16:00."""
    earlier = (
        _needs(records).join(quotes, "currency", "inner").where(F.col("rate_date") < F.col("business_date"))
    )
    days = earlier.groupBy(*_NEED).agg(F.max("rate_date").alias("rate_date"))
    return _newest(days.join(quotes, ["currency", "rate_date"], "inner"))


def with_rate(
    records: DataFrame, rates: DataFrame, currency: str = "currency", rate: str = "applied_rate"
) -> DataFrame:
    """Adds the columns of `rates`; null where there is no rate. Euros need none."""
    value = F.when(F.col(currency) == "EUR", F.lit(1).cast(spark_type(RATE))).otherwise(F.col(rate))
    return look_up(records, rates, [currency, "business_date"]).withColumn(rate, value)
