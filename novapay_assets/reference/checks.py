"""Checks on reference data."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.decimals import trimmed
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.findings import NAMED, CheckContext, Finding, first_and_count
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import published_ranges
from novapay_assets.reference.tables import CUSTOMER_CHANGES, CUSTOMER_SCD2
from novapay_assets.reference.views import doubted_quote_rows, doubted_quotes_at
from novapay_assets.words import counted


def _doubt(quote: Row) -> str:
    stated = (
        f"{trimmed(quote['per_eur'])} per euro" if quote["per_eur"] else f"{trimmed(quote['rate'])} euros"
    )
    if quote["last_rate"]:
        factor = quote["rate"] / quote["last_rate"]
        why = f"makes it worth {factor:,.4g} times what it was on {quote['last_date']}"
    else:
        why = "is far from all that the ECB has published for it, {:,} to {:,} per euro".format(
            *published_ranges.PER_EUR[quote["currency"]]
        )
    return (
        f"{quote['currency']} on {quote['rate_date']}: {stated} {why} "
        f"({quote['source']}, line {quote['_line']}, record {quote['record_id']})"
    )


def doubted_records(snapshot: Snapshot) -> DataFrame:
    return doubted_quotes_at(snapshot).select("record_id").distinct()


def plausible_rates(context: CheckContext) -> Finding:
    doubted = doubted_quote_rows(context.after("fx_rates"))
    return Finding(
        passed=not doubted,
        summary=f"{counted(len(doubted), 'quote')} too implausible to take effect",
        offenders=list(map(_doubt, doubted[:NAMED])),
        remedy="Land the right quote: `rate` is euros per unit, and `per_eur` units per euro. "
        "If the earlier quote is the wrong one, land that day's again. "
        "If the move is real, run `novapay accept plausible_rates RECORD`.",
        figures={"doubted_quotes": len(doubted)},
    )


def customer_intervals(context: CheckContext) -> Finding:
    snapshot = context.after("customer_scd2")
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
        remedy="Something else wrote to customer_scd2. Run `novapay verify`, then `novapay rebuild`.",
        figures={"faults": count},
    )
