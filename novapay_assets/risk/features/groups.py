"""Features: what was true, and known, just before each transaction.

The engine gathers the facts that concern a batch, and deals them into buckets by customer or merchant. NumPy
works out each bucket, on the executors, several times faster than the engines' window functions.
"""

from datetime import datetime
from decimal import Decimal

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import look_up, null, spark_type
from novapay_assets.lake.schema import COUNT
from novapay_assets.risk.features import frauds, velocity
from novapay_assets.risk.features.buckets import PLACE, by_bucket, ids_if_needed, stretches
from novapay_assets.risk.features.windows import HOUR, MONTH
from novapay_assets.risk.tables import (
    CUSTOMER_FRAUD_FEATURES,
    FRAUD_PERCENT,
    HABIT_FEATURES,
    IS_LARGE,
    MERCHANT_FRAUD_FEATURES,
)

_FROM_LABELS = (
    ("customer_id", frauds.of_customers, CUSTOMER_FRAUD_FEATURES),
    ("merchant", frauds.of_merchants, MERCHANT_FRAUD_FEATURES),
)
_MINUTE = HOUR // 60


def customers_of(new: DataFrame) -> DataFrame:
    return stretches(new, "customer_id").withColumnRenamed("number", "customer")


def from_habits(new: DataFrame, stored: DataFrame, asked: DataFrame, buckets: int) -> DataFrame:
    """By `position`: the features from the customer's earlier transactions, stored or new, and `is_large`.

    `asked` is `customers_of(new)`.
    """
    # A month of history is the bulk of scoring, so it travels as numbers, and only as far as it is needed.
    moment = F.unix_micros("as_at")

    def compact(rows: DataFrame, *more: str) -> DataFrame:
        near = asked.join(rows, "customer_id", "inner").where(
            moment.between(F.col("first") - MONTH, F.col("last"))
        )
        return near.select(
            "customer",
            "as_at",
            "replaced_at",
            "amount_eur",
            *more,
            *(value.alias(name) for name, value in ids_if_needed().items()),
            *(
                F.when(F.col(name).isNotNull(), F.xxhash64(name)).alias(name)
                for name in ("merchant", "country")
            ),
            (F.col("status") == "declined").alias("declined"),
        )

    asking, past = compact(new, "position", "role"), compact(stored, IS_LARGE.name)
    return by_bucket(asking, past, "customer", buckets, velocity.habits, (*HABIT_FEATURES, IS_LARGE))


def with_habits(new: DataFrame, found: DataFrame) -> DataFrame:
    return look_up(new, found, "position").fillna({IS_LARGE.name: False})


def labelled(new: DataFrame, stored: DataFrame, labels: DataFrame) -> DataFrame:
    """The transactions of history, stored or new, once for each of their labels."""
    past = stored.select(*frauds.READ).unionByName(new.where(F.col("role") != "repeat").select(*frauds.READ))
    return with_labels(past, labels)


def with_labels(rows: DataFrame, labels: DataFrame) -> DataFrame:
    renamed = labels.withColumnsRenamed({"position": "label_position", "batch": "label_batch"})
    return renamed.select(*ID, *frauds.LABEL).join(rows, ID, "inner")


def with_frauds(featured: DataFrame, new: DataFrame, labelled: DataFrame | None, buckets: int) -> DataFrame:
    """Adds the features from labels, of which there may be none, to the `new` rows as `featured` so far."""
    for key, compute, added in _FROM_LABELS:
        values = {field.name: _without_labels(key, field) for field in added}
        if labelled:
            # Only frauds count against a customer, and few customers have one.
            known = (labelled.where("is_fraud") if key == "customer_id" else labelled).select(key).distinct()
            asking = known.join(new.select(*PLACE, key), key, "inner")
            concerning = labelled.join(asking.select(key).distinct(), key, "left_semi")
            found = by_bucket(asking, concerning, key, buckets, compute, added)
            featured = look_up(featured, found, "position")
            values = {name: F.coalesce(name, otherwise) for name, otherwise in values.items()}
        featured = featured.withColumns(values)
    return featured


def _without_labels(key: str, feature: pa.Field) -> Column:
    return (
        F.when(F.col(key).isNotNull(), F.lit(0).cast("long")) if feature.type == COUNT else null(feature.type)
    )


def _minute() -> Column:
    return F.floor(F.unix_seconds("as_at") / 60)


def merchant_volumes(
    new: DataFrame, scored: DataFrame, labelled: DataFrame, span: tuple[datetime, datetime]
) -> DataFrame:
    """By minute, for each merchant with a fraud: its transactions in the month before.

    A shop's month is millions of rows, so the engine counts them. Each counts by its first version.
    `span` is the first and the last moment of the new ones.
    """
    first, last = (int(moment.timestamp() // 60) for moment in span)
    # The minutes that are in the month of every new transaction can be counted as one.
    is_in_all = _minute().between(last - MONTH // _MINUTE, first - 1)
    minute = F.when(is_in_all, F.lit(first - 1).cast("long")).otherwise(_minute()).alias("minute")
    hit = labelled.where("is_fraud").join(new.select("merchant").distinct(), "merchant", "left_semi")

    def by_minute(rows: DataFrame, name: str) -> DataFrame:
        theirs = hit.select("merchant").distinct().join(rows, "merchant", "inner")
        return theirs.groupBy("merchant", minute).agg(F.count_if(F.col("role") == "first").alias(name))

    both = by_minute(new, "new").join(by_minute(scored, "old"), ["merchant", "minute"], "full")
    month = Window.partitionBy("merchant").orderBy("minute").rangeBetween(-MONTH // _MINUTE, -1)
    volume = F.sum(F.coalesce("new", F.lit(0)) + F.coalesce("old", F.lit(0))).over(month)
    return both.withColumn("volume", volume).where(F.col("new").isNotNull()).drop("new", "old")


def with_fraud_percent(featured: DataFrame, volumes: DataFrame | None) -> DataFrame:
    if volumes:
        featured = look_up(featured.withColumn("minute", _minute()), volumes, ["merchant", "minute"])
    count = F.col("merchant_frauds_30d")
    among = F.greatest(F.col("volume") if volumes else count, count, F.lit(1))
    percent = F.floor(count * 10_000 / among).cast("decimal(20, 0)") * F.lit(Decimal("0.01"))
    return featured.withColumn(FRAUD_PERCENT.name, percent.cast(spark_type(FRAUD_PERCENT.type)))
