"""Checks on reference data."""

from pyspark.sql import Window
from pyspark.sql import functions as F

from novapay_assets.lake import tables
from novapay_assets.lake.frames import Row, collect
from novapay_assets.payments import fx, rules
from novapay_assets.steps.checks.check import NAMED, Check, Finding, Scene, first_and_count
from novapay_assets.words import counted


def customer_intervals(scene: Scene) -> Finding:
    """Each customer's versions follow one another with no overlap, and no gap but after a deletion."""
    known = scene.after("customer_scd2")
    in_time = Window.partitionBy("customer_id").orderBy(
        F.asc_nulls_first("valid_from"), F.asc_nulls_last("valid_to")
    )
    deletions = (
        known.facts(tables.CUSTOMER_CHANGES)
        .where("deleted")
        .select("customer_id", F.coalesce("effective_at", "arrived_at").alias("valid_to"), "deleted")
        .distinct()
    )
    versions = (
        scene.journal.lake.read(tables.CUSTOMER_SCD2)
        .select("customer_id", "valid_from", "valid_to", "is_current")
        .join(deletions, ["customer_id", "valid_to"], "left")
        .withColumns(
            {
                "next_from": F.lead("valid_from").over(in_time),
                "has_next": F.lead("customer_id").over(in_time).isNotNull(),
            }
        )
    )
    start, end, next_from = F.col("valid_from"), F.col("valid_to"), F.col("next_from")
    fault = (
        F.when(start >= end, "a version ends before it starts")
        .when(~F.col("is_current").eqNullSafe(end.isNull()), "is_current disagrees with valid_to")
        .when(F.col("has_next") & F.coalesce(next_from < end, F.lit(True)), "two versions overlap")
        .when(
            end.isNotNull() & ~end.eqNullSafe(next_from) & F.col("deleted").isNull(), "a version is missing"
        )
    )
    faults = versions.select("customer_id", fault.alias("fault")).where(F.col("fault").isNotNull())
    first, count = first_and_count(faults, "customer_id")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'fault')} in customers' intervals",
        severity="error",
        offenders=[f"customer {row['customer_id']}: {row['fault']}" for row in first],
        remedy="Something else wrote to customer_scd2. Run `novapay verify`, then `novapay rebuild`.",
        figures={"faults": count},
    )


def _gap(gap: Row) -> str:
    days = gap["first"] if gap["first"] == gap["last"] else f"{gap['first']} to {gap['last']}"
    return f"{gap['currency']}, {days}: {counted(gap['records'], 'record')}"


def missing_rates(scene: Scene) -> Finding:
    """No record waits for a rate. One that does leaves quarantine by itself when the rate lands."""
    known = scene.after("silver")
    codes = F.col("open_rules")
    # No source has tomorrow's rate.
    waiting = known.open_records().where(
        F.array_contains(codes, rules.E02) & ~F.array_contains(codes, rules.R05)
    )
    day = fx.business_date(F.col("transaction.transaction_date"), known.timezone)
    gaps = collect(
        waiting.groupBy("transaction.currency")
        .agg(F.count("*").alias("records"), F.min(day).alias("first"), F.max(day).alias("last"))
        .orderBy(F.desc("records"), "currency")
    )
    records = sum(gap["records"] for gap in gaps)
    return Finding(
        passed=not gaps,
        summary=f"{counted(records, 'record')} held for want of a rate",
        offenders=list(map(_gap, gaps[:NAMED])),
        remedy="Put those days' rates in landing/fx.",
        figures={"records_waiting": records},
    )


CHECKS = (
    Check("customer_scd2", customer_intervals, guards=tables.CUSTOMER_SCD2),
    Check("fx_rates", missing_rates),
)
