"""Checks on the books. Each looks at the new batches only, and holds nothing back."""

from pyspark.sql import Window
from pyspark.sql import functions as F

from novapay_assets.books import refunds
from novapay_assets.books.silver import can_move_records
from novapay_assets.books.tables import DECISIONS, SILVER
from novapay_assets.books.views import closes_at
from novapay_assets.lake.findings import NAMED, Check, CheckContext, Finding, first_and_count
from novapay_assets.lake.frames import Row, collect, one
from novapay_assets.words import counted


def _has_news(context: CheckContext) -> bool:
    commit_log = context.commit_log
    numbers = range(context.seen + 1, commit_log.cursor("silver") + 1)
    return any(can_move_records(commit_log, commit_log.batch(number)) for number in numbers)


def _decision(row: Row) -> str:
    subject = row["transaction_id"] or row["record_id"] or row["file"] or row["period"]
    return f"{row['_file']}, line {row['_line']}: {row['action']} {subject or ''}".rstrip()


def decisions_applied(context: CheckContext) -> Finding:
    """Each new decision applied. One that does not changes nothing."""
    commit_log, count = context.commit_log, 0
    first: list[Row] = []
    if "decisions" in commit_log.kinds(context.seen, commit_log.cursor("silver")):
        # One with no action that can be read is named by usable_references.
        idle = ~F.col("applied") & F.col("action").isNotNull()
        found = context.after("silver").upto(DECISIONS, after=context.seen).where(idle)
        first, count = first_and_count(found, "position")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'new decision')} did not apply",
        offenders=[f"{_decision(row)}: {row['outcome']}" for row in first],
        remedy='They changed nothing. To list them: novapay sql "select * from decisions where not applied"',
        figures={"not_applied": count},
    )


def closed_periods(context: CheckContext) -> Finding:
    """No new entry is dated in a closed period. One that is stays booked; the close's figures do not move."""
    late = []
    if _has_news(context) and (closes := closes_at(snapshot := context.after("silver"))):
        months = collect(
            snapshot.upto(SILVER, after=context.seen)
            .groupBy(F.substring(F.col("business_date").cast("string"), 1, 7).alias("period"), "batch")
            .agg(F.count("*").alias("entries"), F.sum("net_eur").alias("net_eur"))
            .where(F.col("period").isin(*closes))
            .orderBy("period", "batch")
        )
        late = [month for month in months if month["batch"] > closes[month["period"]]]
    count = sum(month["entries"] for month in late)
    return Finding(
        passed=not late,
        summary=f"{counted(count, 'new entry', 'new entries')} in closed periods",
        offenders=[
            f"{month['period']}: {month['entries']:,} in batch {month['batch']}, for {month['net_eur']:,} EUR"
            for month in late[:NAMED]
        ],
        remedy="They are booked. `novapay changes --since PERIOD` says where they came from.",
        figures={"late_entries": count},
    )


def _refund(row: Row) -> str:
    which = f"refund {row['refund']} of feed {row['feed']}"
    if row["paid"] is None:
        return f"{which}: its original, {row['original']}, is no approved payment in the books"
    paid, refunded = (f"{row[side].normalize():,f}" for side in ("paid", "refunded"))
    return f"{which}: {refunded} {row['currency']} refunded of {row['original']}, which paid {paid}"


def refunds_match(context: CheckContext) -> Finding:
    """Each refund that names an original finds it booked, and all its refunds stay within its amount."""
    first, count = [], 0
    if _has_news(context):
        snapshot = context.after("silver")
        originals = refunds.put_in_doubt(snapshot.upto(SILVER, after=context.seen))
        ids = one(originals.agg(F.min("original").alias("first"), F.max("original").alias("last")))
        if ids["first"] is not None:
            # Where ids rise with time, naming their range lets the engine skip most of the books.
            is_near = F.col("transaction_id").between(*ids.values())
            refunds_near = F.col("original_transaction_id").between(*ids.values())
            found = refunds.faults(snapshot.upto(SILVER).where(is_near | refunds_near), originals)
            counted_too = found.withColumn("count", F.count("*").over(Window.partitionBy(F.lit(0))))
            first = collect(counted_too.orderBy("feed", "original").limit(NAMED))
            count = first[0]["count"] if first else 0
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'payment')} refunded without being booked, or beyond the amount",
        offenders=list(map(_refund, first)),
        remedy="The refunds are booked. `novapay trace ID` shows each with its original.",
        figures={"unmatched_originals": count},
    )


CHECKS = (
    Check("quarantine", decisions_applied, news=True),
    Check("silver", closed_periods, news=True),
    Check("silver", refunds_match, news=True),
)
