"""Checks on the books. None of them holds anything back."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.audit import refunds
from novapay_assets.books.periods.posting_periods import business_month
from novapay_assets.books.silver import can_move_records
from novapay_assets.books.tables import DECISIONS, SILVER
from novapay_assets.books.views import closes_at, not_accepted
from novapay_assets.lake.engine.frames import Row, collect, one
from novapay_assets.lake.findings import NAMED, CheckContext, Finding, first_and_count
from novapay_assets.lake.snapshot import Snapshot, retracted_from
from novapay_assets.words import counted


def has_news(context: CheckContext) -> bool:
    commit_log = context.commit_log
    numbers = range(context.seen + 1, commit_log.cursor("silver") + 1)
    return any(can_move_records(commit_log, commit_log.batch(number)) for number in numbers)


def _decision(row: Row) -> str:
    subject = row["transaction_id"] or row["record_id"] or row["file"] or row["period"]
    return f"{row['_file']}, line {row['_line']}: {row['action']} {subject or ''}".rstrip()


def decisions_applied(context: CheckContext) -> Finding:
    commit_log, count = context.commit_log, 0
    first: list[Row] = []
    if "decisions" in commit_log.kinds(context.seen, commit_log.cursor("silver")):
        # One with no action that can be read is named by usable_references.
        idle = ~F.col("applied") & F.col("action").isNotNull()
        found = context.after("silver").upto(DECISIONS, after=context.seen).where(idle)
        first, count = first_and_count(found, "position")
        # What a decision did cannot be taken back with its line.
        if cut := context.after("silver").retracted("decisions", after=context.seen):
            made = (
                context.after("silver")
                .upto(DECISIONS)
                .where(F.col("applied") & retracted_from(cut).isNotNull())
            )
            said = (
                "it was applied from a line that was cut short, and stands. Check it against the whole line"
            )
            applied, more = first_and_count(made.withColumn("outcome", F.lit(said)), "position")
            first, count = [*applied, *first][:NAMED], count + more
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'new decision')} did not apply as written",
        offenders=[f"{_decision(row)}: {row['outcome']}" for row in first],
        remedy='They changed nothing. To list them: novapay sql "select * from decisions where not applied"',
        figures={"not_applied": count},
    )


def closed_periods(context: CheckContext) -> Finding:
    late = []
    if has_news(context) and (closes := closes_at(snapshot := context.after("silver"))):
        months = collect(
            snapshot.upto(SILVER, after=context.seen)
            .groupBy(business_month().alias("period"), "batch")
            .agg(F.count("*").alias("entries"), *(F.sum(name).alias(name) for name in ("net_eur", "fee_eur")))
            .where(F.col("period").isin(*closes))
            .orderBy("period", "batch")
        )
        late = [month for month in months if month["batch"] > closes[month["period"]]]
    count = sum(month["entries"] for month in late)
    return Finding(
        passed=not late,
        summary=f"{counted(count, 'new entry', 'new entries')} in closed periods",
        offenders=[
            f"{month['period']}: {month['entries']:,} in batch {month['batch']}, "
            f"for {month['net_eur']:,} EUR before fees, and {month['fee_eur']:,} of fees"
            for month in late[:NAMED]
        ],
        remedy="They are booked, and posted in the first open month. "
        "`novapay changes --since PERIOD` says where they came from.",
        figures={"late_entries": count},
    )


def _refund(row: Row) -> str:
    which = f"refund {row['refund']} of feed {row['feed']}"
    if row["paid"] is None:
        return f"{which}: its original, {row['original']}, is no approved payment in the books"
    paid, refunded = (f"{row[side].normalize():,f}" for side in ("paid", "refunded"))
    return f"{which}: {refunded} {row['currency']} refunded of {row['original']}, which paid {paid}"


def unmatched_refunds(snapshot: Snapshot, after: int = 0) -> DataFrame | None:
    """A row of `refunds.faults` for each refund at fault that nobody has accepted, with its `record_id`."""
    originals = refunds.put_in_doubt(snapshot.upto(SILVER, after))
    ids = one(originals.agg(F.min("original").alias("first"), F.max("original").alias("last")))
    if ids["first"] is None:
        return None
    # Where ids rise with time, naming their range lets the engine skip most of the books.
    is_near = F.col("transaction_id").between(*ids.values())
    refunds_near = F.col("original_transaction_id").between(*ids.values())
    sought = originals.select(F.col("original").alias("transaction_id"))
    near = snapshot.with_ids(SILVER, sought, "original_transaction_id").where(is_near | refunds_near)
    each = entries.standing(
        near.where(refunds_near & (F.col("type") == "refund") & (F.col("status") == "approved"))
    )
    named = each.select("record_id", "batch", "feed", F.col("original_transaction_id").alias("original"))
    return not_accepted(
        snapshot, "refunds_match", refunds.faults(near, originals).join(named, ["feed", "original"], "inner")
    )


def refunds_match(context: CheckContext) -> Finding:
    first: list[Row] = []
    count = 0
    if has_news(context) and (found := unmatched_refunds(context.after("silver"), context.seen)):
        # The newest first, so that each is named, and notified, when it comes.
        originals = found.groupBy(*found.drop("record_id", "batch").columns).agg(
            F.max("batch").alias("batch")
        )
        first, count = first_and_count(originals, F.desc("batch"), "feed", "original")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'payment')} refunded without being booked, or beyond the amount",
        offenders=list(map(_refund, first)),
        remedy="The refunds are booked. `novapay trace ID` shows each with its original. "
        "If that is from before the lake began, run `novapay accept refunds_match`.",
        figures={"unmatched_originals": count},
    )
