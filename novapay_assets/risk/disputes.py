"""Counts each merchant's payments and chargebacks by month, as the card schemes do."""

from decimal import Decimal

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.entries import count_of
from novapay_assets.books.tables import SILVER
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import Row, collect, look_up, spark_type, union, without_descriptions
from novapay_assets.lake.indexes.summaries import Summary
from novapay_assets.lake.schema import COUNT, DATE, TEXT
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.views import merchants_at
from novapay_assets.risk import refunds
from novapay_assets.risk.labels import fraud_scores
from novapay_assets.settings import Disputes

PERCENT = pa.decimal128(18, 2)
_COUNTED = ("month", "merchant_id", "merchant_name", "payments", "chargebacks")


def _month() -> Column:
    return F.trunc("business_date", "month").alias("month")


MERCHANT_MONTHS = Summary(
    "merchant_months",
    SILVER,
    pa.schema({"month": DATE, "merchant_id": TEXT, "merchant_name": TEXT, "payments": COUNT}),
    lambda silver, _: silver.groupBy(_month(), "merchant_id", "merchant_name").agg(
        F.sum(count_of("payment", "in")).alias("payments")
    ),
)


def _chargebacks(snapshot: Snapshot) -> DataFrame:
    """Returns a row for each chargeback that was raised, under its merchant.

    A provider's report seldom names the merchant, so a chargeback without a merchant_id takes its payment's.
    """
    raised = refunds.returned_money(snapshot, "chargeback").withColumnRenamed("named", "transaction_id")
    scores = without_descriptions(
        fraud_scores.of_frauds(snapshot, snapshot), [*ID, "batch", "merchant_id", "merchant"]
    )
    paid_at = scores.groupBy(*ID).agg(F.max(F.struct("batch", "merchant_id", "merchant")).alias("paid"))
    rows = paid_at.join(raised, ID, "right")
    is_own = F.col("merchant_id").isNotNull() | F.col("paid.merchant").isNull()
    payments_name = F.when(F.col("paid.merchant_id").isNull(), F.col("paid.merchant"))
    return rows.select(
        _month(),
        F.when(is_own, F.col("merchant_id")).otherwise(F.col("paid.merchant_id")).alias("merchant_id"),
        F.when(is_own, F.col("merchant_name")).otherwise(payments_name).alias("merchant_name"),
        F.lit(0).cast("long").alias("payments"),
        count_of("chargeback", "out").cast("long").alias("chargebacks"),
    )


def by_merchant_and_month(snapshot: Snapshot) -> DataFrame:
    """Returns the rows of `mart_disputes`. A merchant that has no id is identified by its name."""
    payments = snapshot.summarised(MERCHANT_MONTHS).withColumn("chargebacks", F.lit(0).cast("long"))
    both = union(without_descriptions(each, _COUNTED) for each in (payments, _chargebacks(snapshot)))
    both = both.where((F.col("payments") != 0) | (F.col("chargebacks") != 0))
    counts = both.groupBy(
        "month", "merchant_id", F.coalesce("merchant_id", "merchant_name").alias("merchant")
    ).agg(
        F.max("merchant_name").alias("merchant_name"),
        F.sum("payments").alias("payments"),
        F.sum("chargebacks").alias("chargebacks"),
    )
    if snapshot.batches_with("merchants"):
        listed = merchants_at(snapshot).select("merchant_id", F.col("merchant_name").alias("listed_name"))
        counts = look_up(counts, listed, "merchant_id").withColumn(
            "merchant_name", F.coalesce("listed_name", "merchant_name")
        )
    # The percentage is rounded in whole hundredths, because the engines divide decimals differently.
    payments_made = F.nullif(F.col("payments"), F.lit(0))
    hundredths = F.floor((F.col("chargebacks") * 20_000 + payments_made) / (payments_made * 2))
    percent = (hundredths.cast("decimal(18, 0)") * F.lit(Decimal("0.01"))).cast(spark_type(PERCENT))
    return counts.where((F.col("payments") > 0) | (F.col("chargebacks") > 0)).select(
        *_COUNTED, percent.alias("dispute_percent")
    )


def over_the_limits(rates: DataFrame, limits: Disputes) -> list[Row]:
    """Returns the rows of the two latest months that are at or above both limits, the most disputed first."""
    months = rates.select("month").distinct().orderBy(F.desc("month")).limit(2)
    many = months.join(rates.where(F.col("chargebacks") >= limits.warn_count), "month", "inner")
    rows = collect(many.orderBy(F.desc("chargebacks"), F.desc("month"), "merchant_name", "merchant_id"))
    return [row for row in rows if is_over(row, limits)]


def is_over(row: Row, limits: Disputes) -> bool:
    is_frequent = row["chargebacks"] * 100 >= Decimal(str(limits.warn_percent)) * row["payments"]
    return is_frequent and row["chargebacks"] >= limits.warn_count
