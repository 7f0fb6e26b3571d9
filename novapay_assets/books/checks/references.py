"""The check on reference records and decisions that cannot be read."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.views import not_accepted
from novapay_assets.folders import KINDS
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.engine.frames import Row, file_id_of
from novapay_assets.lake.findings import CheckContext, Finding, first_and_count
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.words import counted

_DAY = r"^([0-9]{8}|[0-9]{1,4}[-/. ][0-9A-Z]+[-/. ][0-9]{1,4})"
_SHOWN = ("batch", "position", "record_id", "_file", "_line", "problem", "hint")


def _subject() -> Column:
    """What a record is about. A rate that cannot be read has no quote, so its own text says."""
    texts = F.transform(F.map_values("fields"), lambda text: F.upper(F.trim(text)))
    days = F.filter(texts, lambda text: text.rlike(_DAY))
    currencies = F.filter(texts, lambda text: text.rlike("^[A-Z]{3}$"))
    rate = F.when(F.size(days) > 0, F.array_join(F.sort_array(F.concat(currencies, days)), " "))
    return F.coalesce(
        "merchant.merchant_id",
        "customer.customer_id",
        "label.transaction_id",
        "list_entry.value",
        "decision.record_id",
        "decision.transaction_id",
        F.when(F.col("kind") == "fx", rate),
    )


def unusable_records(snapshot: Snapshot, after: int = 0) -> DataFrame:
    """The unusable records that nobody has accepted, and that no later record or file has mended."""
    kinds = [kind for kind in KINDS if kind != "transactions"]
    records = snapshot.without_retracted(
        snapshot.upto(BRONZE, after).where(F.col("kind") != "transactions"), *kinds
    )
    unusable = records.where(F.col("problem").isNotNull())
    if unusable.isEmpty():
        return unusable.select(*_SHOWN)
    stated = records.withColumn("subject", _subject())
    sound = (
        stated.where(F.col("problem").isNull())
        .groupBy("kind", "subject")
        .agg(F.max("position").alias("sound"))
    )
    file_id = file_id_of("record_id")
    versions = records.groupBy("_file").agg(F.max_by(file_id, "position").alias("last_version"))
    found = (
        stated.where(F.col("problem").isNotNull())
        .join(sound, ["kind", "subject"], "left")
        .join(versions, "_file", "inner")
    )
    is_mended = F.coalesce(F.col("sound") > F.col("position"), F.lit(False))
    # A provider may send other records under the same name each day, so this is only the last resort.
    is_replaced = F.col("subject").isNull() & (F.col("last_version") != file_id)
    return not_accepted(snapshot, "usable_references", found.where(~is_mended & ~is_replaced)).select(*_SHOWN)


def usable_references(context: CheckContext) -> Finding:
    snapshot = context.after("silver")
    first: list[Row] = []
    count = 0
    if context.commit_log.kinds(context.seen, snapshot.batch) - {"transactions"}:
        first, count = first_and_count(unusable_records(snapshot, context.seen), F.desc("batch"), "position")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'reference record')} could not be used",
        offenders=[
            f"{row['_file']}, line {row['_line']}: {row['problem']}"
            + (f" ({row['hint']})" if row["hint"] else "")
            for row in first
        ],
        remedy="They have no effect. Land them again, corrected, or run `novapay accept usable_references`.",
        figures={"unusable_records": count},
    )
