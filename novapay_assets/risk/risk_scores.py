"""Scores a batch's transactions against what was known at that batch."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import QUARANTINE_EVENTS, SILVER
from novapay_assets.ingestion.stored import records_of
from novapay_assets.lake.batches import Batch, CommitLog, Step
from novapay_assets.lake.clock import now
from novapay_assets.lake.engine.frames import Row, collect, null
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import FX_RATES
from novapay_assets.reference.views import merchants_at
from novapay_assets.risk import scoring
from novapay_assets.risk.features import record
from novapay_assets.risk.features.buckets import FEWEST_IN_BUCKET
from novapay_assets.risk.features.builder import Gathering, periods
from novapay_assets.risk.labels import chargebacks, fraud_scores
from novapay_assets.risk.labels.views import lists_at
from novapay_assets.risk.policy import Policy, policy_of
from novapay_assets.risk.policy.lists import Lists
from novapay_assets.risk.tables import CHARGEBACKS, FEATURES, FRAUD_SCORES, RISK_SCORES


def _stored_apart(rows: DataFrame, days: list[Row]) -> list[DataFrame]:
    """The bulk of a large batch, and its rows of much later days, such as a backfill's future-dated ones.

    Reads skip a file by its first and last date. One such row would keep it in reach of every new batch.
    """
    busiest = max(days, key=lambda day: day["records"])["business_date"]
    ends = [last for _, last in periods([day["business_date"] for day in days]) if last >= busiest]
    if len(ends) == 1 or sum(day["records"] for day in days) < FEWEST_IN_BUCKET:
        return [rows]
    is_later = F.col("business_date") > ends[0]
    return [rows.where(~is_later), rows.where(is_later)]


def _moving_entries(snapshot: Snapshot, restates: bool) -> DataFrame | None:
    """The part of silver that can hold a void, or this batch's replacements."""
    replacing = [("batch", "=", snapshot.batch), ("cause", "=", "replacement")]
    restates = restates or bool(snapshot.lake.arrow(SILVER, ["batch"], replacing))
    batches = snapshot.batches_with("decisions") + [snapshot.batch] * restates
    batches += [each.batch for each in snapshot.retracted("transactions")]
    if not batches:
        return None
    return snapshot.upto(SILVER).where(F.col("batch").isin(batches) & (F.col("entry") != "booking"))


def scores(
    snapshot: Snapshot, records: DataFrame, past: Snapshot, policy: Policy, lists: Lists
) -> list[DataFrame]:
    """Scores records against one another, and against the scores stored by `past`.

    The rows come in the parts in which they are stored. Scoring, replay and hindsight all go through this.
    """
    merchants = merchants_at(snapshot) if snapshot.batches_with("merchants") else None
    priced = scoring.priced(records, snapshot.upto(FX_RATES), snapshot.timezone)
    new = snapshot.lake.compute_once(record.with_category(priced, merchants))
    days = collect(
        new.groupBy("business_date").agg(
            F.count("*").alias("records"),
            F.count_if("may_repeat").alias("may_repeat"),
            F.count_if(F.col("role") == "update").alias("updates"),
            F.min("as_at").alias("first"),
            F.max("as_at").alias("last"),
        )
    )
    if not days:
        return []
    gathering = Gathering(snapshot, past, new, days)
    featured = gathering.featured(policy, lists)

    # What was added later stays null, so that an old batch keeps its scores.
    batch = snapshot.commit_log.batch(snapshot.batch)
    inputs = (
        each.name if each.name in batch.features else null(each.type).alias(each.name) for each in FEATURES
    )
    stamps = {"policy_version": F.lit(policy.version), "inputs": F.struct(*inputs)}
    parts = _stored_apart(gathering.new, days)
    return [scoring.score(featured(rows), policy, lists).withColumns(stamps) for rows in parts]


def _can_bring_scores(commit_log: CommitLog, number: int) -> bool:
    """Whether a batch can have new or amended records. One that a rate releases was scored when it came."""
    batch = commit_log.batch(number)
    if {"transactions", "decisions"}.intersection(batch.kinds):
        return True
    return number > 1 and not batch.reads_like(commit_log.batch(number - 1))


def batch_scores(snapshot: Snapshot) -> list[DataFrame]:
    """The batch's rows of `risk_scores`, in parts, but for their stamp."""
    if not _can_bring_scores(snapshot.commit_log, snapshot.batch):
        return []
    batch = snapshot.commit_log.batch(snapshot.batch)
    restating = batch.config.restating
    events, entries = snapshot.upto(QUARANTINE_EVENTS), _moving_entries(snapshot, bool(restating))
    records = scoring.to_score(
        records_of(snapshot, "transactions"), events, entries, snapshot.batch, restating
    )
    # The shop's own row of a sale is the one that is scored.
    if providers := list(snapshot.shops):
        records = records.where(~F.col("feed").isin(providers))
    policy = policy_of(batch)
    return scores(snapshot, records, snapshot.before, policy, lists_at(snapshot, policy))


def _score(commit_log: CommitLog, batch: Batch) -> None:
    lake, snapshot = commit_log.lake, Snapshot(commit_log, batch.batch)
    # Labels apply before transactions, and each of these reads the one before it.
    lake.put(CHARGEBACKS, batch.batch, *chargebacks.batch_rows(snapshot))
    lake.put(FRAUD_SCORES, batch.batch, *fraud_scores.batch_rows(snapshot))
    if parts := batch_scores(snapshot):
        stamp = F.lit(now())
        lake.put(RISK_SCORES, batch.batch, *(rows.withColumn("scored_at", stamp) for rows in parts))


STEP = Step("risk_scores", (RISK_SCORES, CHARGEBACKS, FRAUD_SCORES), _score)
