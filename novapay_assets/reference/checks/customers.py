"""The check on customers' stored history."""

from pyspark.sql import Window
from pyspark.sql import functions as F

from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import Finding, first_and_count
from novapay_assets.formatting import counted
from novapay_assets.reference.tables import CUSTOMER_CHANGES, CUSTOMER_SCD2


def _is_unchanged(context: CheckContext) -> bool:
    return bool(context.seen) and not context.has_new("customers")


@check(
    step="customer_scd2",
    incremental=True,
    table=CUSTOMER_SCD2,
    remedy="Something else wrote to customer_scd2. Run `novapay verify`, then `novapay rebuild`.",
)
def customer_intervals(context: CheckContext) -> Finding:
    """Each customer's versions follow one another with no overlap, and with a gap only after a deletion."""
    if CUSTOMER_SCD2.name not in context.commit_log.lake.tables or _is_unchanged(context):
        return Finding(True, "no customer has changed since the check last passed")
    snapshot = context.snapshot
    in_time = Window.partitionBy("customer_id").orderBy(
        F.asc_nulls_first("valid_from"), F.asc_nulls_last("valid_to")
    )
    deletions = (
        snapshot.upto(CUSTOMER_CHANGES)
        .where("deleted")
        .select("customer_id", F.coalesce("effective_at", "arrived_at").alias("valid_to"), "deleted")
        .distinct()
    )
    stored = snapshot.lake.read(CUSTOMER_SCD2).select("customer_id", "valid_from", "valid_to", "is_current")
    if context.seen:
        changed = snapshot.upto(CUSTOMER_CHANGES, context.seen).select("customer_id").distinct()
        stored = changed.join(stored, "customer_id", "inner")
    versions = stored.join(deletions, ["customer_id", "valid_to"], "left").withColumns(
        {
            "next_from": F.lead("valid_from").over(in_time),
            "has_next": F.lead("customer_id").over(in_time).isNotNull(),
        }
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
        figures={"faults": count},
    )
