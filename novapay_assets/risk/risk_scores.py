"""Scores a batch's transactions against what was known at that batch."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import reduce
from itertools import pairwise
from math import ceil
from operator import or_

import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import QUARANTINE_EVENTS, SILVER
from novapay_assets.ingestion.stored import records_of
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake import released
from novapay_assets.lake.batches import Batch, CommitLog, Step
from novapay_assets.lake.clock import now
from novapay_assets.lake.frames import Row, collect, in_background, null, union
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import BATCHES
from novapay_assets.reference.tables import CUSTOMER_SCD2, FX_RATES, LABELS
from novapay_assets.reference.views import customers_at
from novapay_assets.risk import features, history, scoring
from novapay_assets.risk.features.spans import DAY, MONTH
from novapay_assets.risk.policy import Policy, policy_of
from novapay_assets.risk.tables import FEATURES, RISK_SCORES
from novapay_assets.risk.views import labels_with_feed

# Fewer records than the first are not worth a task, and more than the second do not fit in its memory.
_FEWEST_IN_BUCKET, _MOST_IN_BUCKET = 20_000, 125_000
_MAX_PERIODS = 20
# A day more, as a window is in hours and clocks change.
_REACH_DAYS = MONTH // DAY + 1


def _periods(days: Sequence[date]) -> list[tuple[date, date]]:
    """The first and last of each run of days that are in reach of one another, in order."""
    ordered = sorted(days)
    gaps = sorted(pairwise(ordered), key=lambda gap: gap[0] - gap[1])[: _MAX_PERIODS - 1]
    wide = (day for a, b in gaps if (b - a).days > _REACH_DAYS for day in (a, b))
    edges = sorted([ordered[0], ordered[-1], *wide])
    return list(zip(edges[::2], edges[1::2], strict=True))


def _in_reach_of(days: Sequence[date]) -> Column:
    """Period by period, so that one stray old record does not have all the years between read."""
    reaches = (
        (date.fromordinal(max(first.toordinal() - _REACH_DAYS, 1)), last) for first, last in _periods(days)
    )
    return reduce(or_, (F.col("business_date").between(*reach) for reach in reaches))


def _stored_apart(rows: DataFrame, days: list[Row]) -> list[DataFrame]:
    """The bulk of a large batch, and its rows of much later days, such as a backfill's future-dated ones.

    Reads skip a file by its first and last date. One such row would keep it in reach of every new batch.
    """
    busiest = max(days, key=lambda day: day["records"])["business_date"]
    ends = [last for _, last in _periods([day["business_date"] for day in days]) if last >= busiest]
    if len(ends) == 1 or sum(day["records"] for day in days) < _FEWEST_IN_BUCKET:
        return [rows]
    is_later = F.col("business_date") > ends[0]
    return [rows.where(~is_later), rows.where(is_later)]


def _moving_entries(snapshot: Snapshot) -> DataFrame | None:
    """The part of silver that can hold a void, or this batch's replacements."""
    config = snapshot.commit_log.batch(snapshot.batch).config
    restates = any(config.feed(name).on_conflict == "latest" for name in snapshot.feeds)
    batches = snapshot.batches_with("decisions") + [snapshot.batch] * restates
    batches += [each.batch for each in snapshot.taken_back("transactions")]
    if not batches:
        return None
    return snapshot.upto(SILVER).where(F.col("batch").isin(batches) & (F.col("entry") != "booking"))


def _may_have_updates(snapshot: Snapshot) -> bool:
    """Only a decision, a cut line, a feed that restates or another way of reading can bring one about."""
    if snapshot.batches_with("decisions") or snapshot.taken_back("transactions"):
        return True
    batch = snapshot.commit_log.batch(snapshot.batch)
    stored = snapshot.lake.arrow(
        BATCHES, ["batch", "settings", "types", "columns"], [("batch", "<=", batch.batch)]
    )
    # Types and columns are only ever added, so the first batch shows whether any was.
    first = stored.filter(pc.field("batch") == 1).to_pylist()[0]
    return (
        any(feed.on_conflict == "latest" for feed in batch.config.feeds.values())
        or any((first[name] or released.BATCH[name]) != getattr(batch, name) for name in ("types", "columns"))
        or any(
            released.settings_from(text) != batch.config for text in stored["settings"].unique().to_pylist()
        )
    )


def _with_history(
    snapshot: Snapshot, past: Snapshot, new: DataFrame, days: list[Row]
) -> tuple[DataFrame, DataFrame]:
    """The new records, and the stored scores that they can see; each with its `replaced_at`."""
    scored = past.upto(RISK_SCORES)
    if any(day["unreadable"] for day in days):
        new = snapshot.lake.compute_once(scoring.with_unreadable_repeats(new, scored))
    stored = scored.where(_in_reach_of([day["business_date"] for day in days]) & (F.col("role") != "repeat"))
    has_updates = any(day["updates"] for day in days)
    if has_updates or _may_have_updates(snapshot):
        updates = history.updates(scored).unionByName(history.updates(new))
        renamings = history.renamings(snapshot.upto(QUARANTINE_EVENTS))
        stored = history.standing(stored, updates, renamings, past.batch + 1)
    else:
        stored = history.unreplaced(stored)
    return history.with_replacement(new) if has_updates else history.unreplaced(new), stored


def _labels(snapshot: Snapshot, past: Snapshot, new: DataFrame, days: list[Row]) -> DataFrame | None:
    """The labels that a transaction of those days can see, with their feeds; None if there are none."""
    if not snapshot.batches_with("labels"):
        return None
    first, last = min(day["first"] for day in days), max(day["last"] for day in days)
    since = F.lit(first) - F.lit(timedelta(_REACH_DAYS))
    stated = snapshot.upto(LABELS).where(F.col("labelled_at").between(since, F.lit(last)))
    if stated.isEmpty():
        return None
    uses = (rows.select(*ID, "as_at") for rows in (past.upto(RISK_SCORES), new))
    # Staged, the engine knows how few they are, and streams the month of scores past them.
    return snapshot.lake.compute_once(labels_with_feed(snapshot, stated, union(uses)))


def _versions(snapshot: Snapshot, asked: DataFrame) -> DataFrame | None:
    """What the batch needs of `customer_scd2` as known; None if there are no customers."""
    if not snapshot.batches_with("customers"):
        return None
    commit_log = snapshot.commit_log
    # The stored view is quicker to read. It is this batch's until the writer takes in more customers.
    if snapshot.lake.is_writing and "customers" not in commit_log.kinds(
        snapshot.batch, commit_log.cursor("bronze")
    ):
        versions = snapshot.lake.read(CUSTOMER_SCD2)
    else:
        versions = customers_at(snapshot, asked)
    return snapshot.lake.compute_once(features.versions_for(asked, versions))


def scores(snapshot: Snapshot, records: DataFrame, past: Snapshot, policy: Policy) -> list[DataFrame]:
    """Scores records against one another, and against the scores stored by `past`.

    The rows come in the parts in which they are stored. Scoring, replay and hindsight all go through this.
    """
    compute_once = snapshot.lake.compute_once
    new = compute_once(scoring.priced(records, snapshot.upto(FX_RATES), snapshot.timezone))
    days = collect(
        new.groupBy("business_date").agg(
            F.count("*").alias("records"),
            F.count_if("unreadable").alias("unreadable"),
            F.count_if(F.col("role") == "update").alias("updates"),
            F.min("as_at").alias("first"),
            F.max("as_at").alias("last"),
        )
    )
    if not days:
        return []
    new, stored = _with_history(snapshot, past, new, days)
    count = sum(day["records"] for day in days)
    tasks = min(snapshot.lake.engine.parallelism, ceil(count / _FEWEST_IN_BUCKET))
    buckets = max(tasks, ceil(count / _MOST_IN_BUCKET))
    customers = compute_once(features.customers_of(new))
    parts = _stored_apart(new, days)
    with in_background(
        lambda: (_labels(snapshot, past, new, days), _versions(snapshot, customers))
    ) as beside:
        habits = compute_once(features.from_habits(new, stored, customers, buckets))
    stated, versions = beside.result()
    labelled = (
        compute_once(features.labelled(features.with_habits(new, habits), stored, stated)) if stated else None
    )

    # A feature that was added later stays null, so that an old batch keeps its scores.
    had = snapshot.commit_log.batch(snapshot.batch).features
    inputs = F.struct(
        *(each.name if each.name in had else null(each.type).alias(each.name) for each in FEATURES)
    )

    def scored(rows: DataFrame) -> DataFrame:
        featured = features.with_frauds(features.with_record(rows, versions), rows, labelled, buckets)
        return scoring.score(features.with_habits(featured, habits), policy).withColumns(
            {"policy_version": F.lit(policy.version), "inputs": inputs}
        )

    return list(map(scored, parts))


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
    events = snapshot.upto(QUARANTINE_EVENTS)
    records = scoring.to_score(
        records_of(snapshot, "transactions"), events, _moving_entries(snapshot), snapshot.batch
    )
    # The shop's own row of a sale is the one that is scored.
    if providers := list(snapshot.shops):
        records = records.where(~F.col("feed").isin(providers))
    return scores(snapshot, records, snapshot.before, policy_of(snapshot.commit_log.batch(snapshot.batch)))


def _score(commit_log: CommitLog, batch: Batch) -> None:
    if parts := batch_scores(Snapshot(commit_log, batch.batch)):
        stamp = F.lit(now())
        stamped = (rows.withColumn("scored_at", stamp) for rows in parts)
        commit_log.lake.put(RISK_SCORES, batch.batch, *stamped)


STEP = Step("risk_scores", (RISK_SCORES,), _score)
