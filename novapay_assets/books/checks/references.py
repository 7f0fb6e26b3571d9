"""The check on reference records and decisions that cannot be read."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.views import not_accepted
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.findings import CheckContext, Finding, first_and_count
from novapay_assets.lake.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.words import counted

_SHOWN = ("position", "record_id", "_file", "_line", "problem")


def _subject() -> Column:
    """What a record is about. A rate that cannot be read has no quote, so its own text says."""
    names = F.map_filter("fields", lambda name, _: F.lower(name).rlike("currency|devise|date"))
    rate = F.array_join(F.sort_array(F.transform(F.map_values(names), lambda text: F.upper(text))), " ")
    return F.coalesce(
        "merchant.merchant_id",
        "customer.customer_id",
        "label.transaction_id",
        "decision.record_id",
        "decision.transaction_id",
        F.when(F.col("kind") == "fx", F.nullif(rate, F.lit(""))),
    )


def unusable_records(snapshot: Snapshot, after: int = 0) -> DataFrame:
    """Those not mended by a later record on their subject, a new version of their file, or an `accept`."""
    records = snapshot.upto(BRONZE, after).where(F.col("kind") != "transactions")
    unusable = records.where(F.col("problem").isNotNull())
    if unusable.isEmpty():
        return unusable.select(*_SHOWN)
    stated = records.withColumn("subject", _subject())
    sound = (
        stated.where(F.col("problem").isNull())
        .groupBy("kind", "subject")
        .agg(F.max("position").alias("sound"))
    )
    versions = records.groupBy("_file").agg(F.max("batch").alias("last_version"))
    found = (
        stated.where(F.col("problem").isNotNull())
        .join(sound, ["kind", "subject"], "left")
        .join(versions, "_file", "inner")
    )
    is_mended = F.coalesce(F.col("sound") > F.col("position"), F.lit(False))
    is_replaced = F.col("last_version") > F.col("batch")
    return not_accepted(snapshot, found.where(~is_mended & ~is_replaced)).select(*_SHOWN)


def usable_references(context: CheckContext) -> Finding:
    snapshot = context.after("silver")
    first: list[Row] = []
    count = 0
    if context.commit_log.kinds(context.seen, snapshot.batch) - {"transactions"}:
        first, count = first_and_count(unusable_records(snapshot, context.seen), "position")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'reference record')} could not be used",
        offenders=[f"{row['_file']}, line {row['_line']}: {row['problem']}" for row in first],
        remedy="They have no effect. Land them again, corrected, or run `novapay accept usable_references`.",
        figures={"unusable_records": count},
    )
