"""Keeps a quote that is upside down, or off by a decimal place, from converting anything."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import groupby

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import Row, spark_schema
from novapay_assets.lake.schema import FLAG
from novapay_assets.reference import published_ranges, versions
from novapay_assets.reference.tables import DOUBTED_QUOTES

# The ECB's largest move in a day is a factor of 1.68.
FACTOR = 2
DAYS_COMPARED = 30
# Near par, an inverted quote is within that factor. It is then this near to the last one's inverse, and
# this far from the last one itself. None of the ECB's quotes is both.
NEAR_INVERSE, FAR_FROM_LAST = Fraction(2, 100), Fraction(5, 100)

KEY, VALUES = ["currency", "rate_date"], ["rate", "per_eur"]
STATED = [*KEY, *VALUES, "source", "_line", "record_id", "position"]
_JUDGED = pa.schema(
    [*(field for field in DOUBTED_QUOTES.columns if field.name != "batch"), ("in_effect", FLAG)]
)


def _per_eur(quote: Row) -> Fraction:
    """Exactly as published: a rounded inverse could tip one that has just doubled."""
    return Fraction(quote["per_eur"]) if quote["per_eur"] else 1 / Fraction(quote["rate"])


def _is_near(value: Fraction, lowest: Fraction | Decimal, highest: Fraction | Decimal) -> bool:
    return Fraction(lowest) / FACTOR <= value <= Fraction(highest) * FACTOR


def _is_plausible(quote: Row, last: Row | None) -> bool:
    value, published = _per_eur(quote), published_ranges.PER_EUR.get(quote["currency"])
    if not last:
        return not published or _is_near(value, *published)
    before = _per_eur(last)
    if _is_near(value, before, before):
        return abs(value * before - 1) > NEAR_INVERSE or abs(value / before - 1) <= FAR_FROM_LAST
    # An inverted quote that took effect all the same, as by an `accept`, must not block the right ones.
    is_back = published and _is_near(value, *published) and not _is_near(before, *published)
    return bool(is_back) and _is_near(value, 1 / before, 1 / before)


def _value(quote: Row) -> tuple[Decimal, Decimal | None]:
    return quote["rate"], quote["per_eur"]


def _judge_currency(rows: Iterable[Row]) -> Iterator[Row]:
    """Day by day, since each quote that takes effect is the measure of the next."""
    last: Row | None = None
    day: date
    for day, of_day in groupby(rows, lambda row: row["rate_date"]):
        if last and day - last["rate_date"] > timedelta(DAYS_COMPARED):
            last = None
        quotes = list(of_day)
        known = [each for each in quotes if each["is_known"]]
        stated = [each for each in quotes if not each["is_known"]]
        allowed = {_value(each) for each in quotes if each["is_known"] or each["is_accepted"]}
        fit = [each for each in stated if _is_plausible(each, last) or _value(each) in allowed]
        if fit and not (known and _value(known[0]) == _value(fit[-1])):
            yield fit[-1] | {"in_effect": True}
        if stated and not (fit and fit[-1] is stated[-1]):
            measure = {"last_rate": last["rate"], "last_date": last["rate_date"]} if last else {}
            yield stated[-1] | {"in_effect": False, **measure}
        last = [last, *known, *fit][-1]


def _judge(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    if parts := [batch for batch in batches if len(batch)]:
        quotes = pa.Table.from_batches(parts).sort_by([(name, "ascending") for name in (*KEY, "position")])
        rows = (row for part in quotes.to_batches(10_000) for row in part.to_pylist())
        for _, of_currency in groupby(rows, lambda row: row["currency"]):
            yield pa.RecordBatch.from_pylist(list(_judge_currency(of_currency)), _JUDGED)


def judge(stated: DataFrame, known: DataFrame) -> DataFrame:
    """The quotes that change something, each `in_effect` or not. `stated` has STATED and `is_accepted`."""
    changing = versions.news(stated, known, KEY, VALUES).select(*KEY)
    spans = changing.groupBy("currency").agg(
        F.min("rate_date").alias("first"), F.max("rate_date").alias("last")
    )
    is_near = F.col("rate_date").between(F.date_sub("first", DAYS_COMPARED), F.col("last"))
    measures = versions.latest(known.join(spans, "currency", "inner").where(is_near), KEY)
    quotes = (
        stated.join(changing, KEY, "left_semi")
        .withColumn("is_known", F.lit(False))
        .unionByName(
            measures.select(*KEY, *VALUES, "position", F.lit(True).alias("is_known")),
            allowMissingColumns=True,
        )
    )
    return quotes.repartition("currency").mapInArrow(_judge, spark_schema(_JUDGED))
