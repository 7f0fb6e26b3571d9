"""The check that notices a jump in a feed's held records, which usually means that its format changed."""

from collections import Counter
from math import sqrt

from pyspark.sql import functions as F

from novapay_assets.books import rules
from novapay_assets.books.tables import QUARANTINE_EVENTS
from novapay_assets.checks.declaration import A_DAY, CheckContext, check
from novapay_assets.checks.findings import NAMED, Finding
from novapay_assets.formatting import counted
from novapay_assets.ingestion.checks.fields import deliveries_by_feed, usual_batches
from novapay_assets.lake.engine.frames import Row, collect

USUAL_BATCHES = 20
_FIELD_OF_RULE = {
    rules.R01: "currency",
    rules.R02: "amount",
    rules.R03: "amount",
    rules.R04: "merchant_name",
    rules.R05: "transaction_date",
    rules.E03: "transaction_id",
}
# A missing rate, a duplicate and another feed's sale say nothing about the feed's format.
_UNRELATED_TO_FORMAT = (rules.E02, rules.E04, rules.E05)


def is_jump(held: int, records: int, usual: float) -> bool:
    """Returns whether the rise is large enough to matter, and too large to be chance in a small file."""
    share, floor = held / records, min(max(usual, 0.01), 0.99)
    matters = share >= usual + 0.10 or share >= max(3 * usual, usual + 0.02)
    return matters and held >= 3 and share - floor >= 4 * sqrt(floor * (1 - floor) / records)


@check(
    step="silver",
    expires_after=A_DAY,
    remedy="`novapay feed try FILE` shows how a file is read. New settings read the held records again.",
)
def quarantine_share(context: CheckContext) -> Finding:
    """In the last day, no feed had a far larger share of its records held than is usual for it."""
    snapshot, jumps = context.snapshot, []
    deliveries = deliveries_by_feed(context, snapshot.batch)
    usual = {feed: usual_batches(context, records, USUAL_BATCHES) for feed, records in deliveries.items()}
    usual = {feed: batches for feed, batches in usual.items() if batches}
    entries: list[Row] = []
    if usual:
        events = snapshot.upto(QUARANTINE_EVENTS, after=min(map(min, usual.values())) - 1)
        entries = collect(
            events.where(F.col("batch") == F.col("entered_batch"))
            .groupBy("feed", "batch", "problem", F.col("rules_violated")[0].alias("code"))
            .count()
        )
    for feed, batches in usual.items():
        held = [row for row in entries if row["feed"] == feed and row["code"] not in _UNRELATED_TO_FORMAT]
        before = sum(row["count"] for row in held if row["batch"] in batches)
        share = before / sum(deliveries[feed][batch] for batch in batches)
        causes: Counter[str] = Counter()
        for row in held:
            if row["batch"] > context.seen:
                field = _FIELD_OF_RULE.get(row["code"]) or row["problem"] or "see the rule"
                causes[f"{row['code']} ({field})"] += row["count"]
        records = sum(count for batch, count in deliveries[feed].items() if batch > context.seen)
        if is_jump(causes.total(), records, share):
            cause = max(sorted(causes), key=causes.__getitem__)
            jumps.append(
                f"feed {feed}: {causes.total():,} of {counted(records, 'new record')} held "
                f"({causes.total() / records:.0%}, usually {share:.0%}), mostly {cause}"
            )
    return Finding(
        passed=not jumps,
        summary=f"the quarantine share of {counted(len(jumps), 'feed')} jumped",
        offenders=jumps[:NAMED],
        figures={"feeds": len(jumps)},
    )
