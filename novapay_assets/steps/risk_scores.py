"""Scores a batch's transactions against what was known at that batch."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import reduce
from itertools import pairwise
from math import ceil
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake import tables
from novapay_assets.lake.batches import Batch, Journal, Step, now
from novapay_assets.lake.frames import Row, collect, union
from novapay_assets.lake.tables.risk import FEATURES
from novapay_assets.payments import features, history, risk
from novapay_assets.payments.features.spans import DAY, MONTH
from novapay_assets.payments.policy import Policy, parse_policy
from novapay_assets.payments.routing import ID
from novapay_assets.steps.known import Known

# A bucket is worth a task of its own from the first, and fits in memory up to the second.
_FEWEST_IN_BUCKET, _MOST_IN_BUCKET = 20_000, 125_000
_MAX_PERIODS = 20
# A day more, as a window is in hours and clocks change.
_REACH_DAYS = MONTH // DAY + 1


def _in_reach_of(days: Sequence[date]) -> Column:
    """Period by period, so that one stray old record does not have all the years between read."""
    ordered = sorted(day.toordinal() for day in days)
    gaps = sorted(pairwise(ordered), key=lambda gap: gap[0] - gap[1])[: _MAX_PERIODS - 1]
    edges = sorted(
        [ordered[0], ordered[-1], *(day for a, b in gaps if b - a > _REACH_DAYS for day in (a, b))]
    )
    periods = (
        (date.fromordinal(max(first - _REACH_DAYS, 1)), date.fromordinal(last))
        for first, last in zip(edges[::2], edges[1::2], strict=True)
    )
    return reduce(or_, (F.col("business_date").between(*period) for period in periods))


def _moving_entries(known: Known) -> DataFrame | None:
    """The part of silver that can hold a void, or this batch's replacements."""
    config = known.journal.batch(known.batch).config
    restates = any(config.feed(name).on_conflict == "latest" for name in known.feeds)
    batches = known.batches_with("decisions") + [known.batch] * restates
    if not batches:
        return None
    return known.facts(tables.SILVER).where(F.col("batch").isin(batches) & (F.col("entry") != "booking"))


def _may_have_updates(known: Known) -> bool:
    """Only a decision or a feed's settings can bring one about."""
    if known.batches_with("decisions"):
        return True
    stored = known.lake.arrow(tables.BATCHES, ["settings"], [("batch", "<=", known.batch)])
    settings = stored["settings"].unique().to_pylist()
    return len(settings) > 1 or "on_conflict" in settings[0]


def _with_history(known: Known, past: Known, new: DataFrame, days: list[Row]) -> tuple[DataFrame, DataFrame]:
    """The new records, and the stored scores that they can see; each with its `replaced_at`."""
    scored = past.facts(tables.RISK_SCORES)
    if any(day["unreadable"] for day in days):
        new = known.lake.stage(risk.with_unreadable_repeats(new, scored))
    stored = scored.where(_in_reach_of([day["business_date"] for day in days]) & (F.col("role") != "repeat"))
    has_updates = any(day["updates"] for day in days)
    if has_updates or _may_have_updates(known):
        updates = history.updates(scored).unionByName(history.updates(new))
        renamings = history.renamings(known.facts(tables.QUARANTINE_EVENTS))
        stored = history.standing(stored, updates, renamings, past.batch + 1)
    else:
        stored = history.unreplaced(stored)
    return history.with_replacement(new) if has_updates else history.unreplaced(new), stored


def _labels(known: Known, past: Known, new: DataFrame, days: list[Row]) -> DataFrame | None:
    """The labels that a transaction of those days can see, with their feeds; None if there are none."""
    if not known.batches_with("labels"):
        return None
    first, last = min(day["first"] for day in days), max(day["last"] for day in days)
    since = F.lit(first) - F.lit(timedelta(_REACH_DAYS))
    stated = known.facts(tables.LABELS).where(F.col("labelled_at").between(since, F.lit(last)))
    if stated.isEmpty():
        return None
    uses = (rows.select(*ID, "as_at") for rows in (past.facts(tables.RISK_SCORES), new))
    return known.with_feed(stated, union(uses))


def _versions(known: Known, named: DataFrame) -> DataFrame | None:
    """`customer_scd2` as known, at least for the customers named; None if there are no customers."""
    if not known.batches_with("customers"):
        return None
    journal = known.journal
    # The stored view is quicker to read. It is this batch's until the writer takes in more customers.
    if known.lake.is_writing and "customers" not in journal.kinds(known.batch, journal.cursor("bronze")):
        return known.lake.read(tables.CUSTOMER_SCD2)
    return known.lake.stage(known.customer_scd2(named))


def scores(known: Known, records: DataFrame, past: Known, policy: Policy) -> DataFrame | None:
    """Scores records against one another, and against the scores stored by `past`.

    Scoring, replay and hindsight all go through this.
    """
    stage = known.lake.stage
    new = stage(risk.priced(records, known.facts(tables.FX_RATES), known.timezone))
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
        return None
    new, stored = _with_history(known, past, new, days)
    count = sum(day["records"] for day in days)
    tasks = min(known.lake.engine.parallelism, ceil(count / _FEWEST_IN_BUCKET))
    buckets = max(tasks, ceil(count / _MOST_IN_BUCKET))
    customers = stage(features.customers_of(new))
    featured = features.with_habits(new, features.from_habits(new, stored, customers, buckets))
    labelled = None
    if stated := _labels(known, past, new, days):
        featured = stage(featured)
        labelled = stage(features.labelled(featured, stored, stated))
    featured = features.with_frauds(featured, labelled, buckets)
    return risk.score(features.with_record(featured, _versions(known, customers)), policy).withColumns(
        {"policy_version": F.lit(policy.version), "inputs": F.struct(*FEATURES.names)}
    )


def _can_bring_scores(journal: Journal, number: int) -> bool:
    """Whether a batch can have new or amended records. One that a rate releases was scored when it came."""
    batch = journal.batch(number)
    if {"transactions", "decisions"}.intersection(batch.kinds):
        return True
    return number > 1 and batch.config != journal.batch(number - 1).config


def batch_scores(known: Known) -> DataFrame | None:
    """The batch's rows of `risk_scores`, but for their stamp; None if it has none."""
    if not _can_bring_scores(known.journal, known.batch):
        return None
    events = known.facts(tables.QUARANTINE_EVENTS)
    records = risk.to_score(known.records("transactions"), events, _moving_entries(known), known.batch)
    return scores(known, records, known.before, parse_policy(known.journal.batch(known.batch).policy))


def _score(journal: Journal, batch: Batch) -> None:
    if scored := batch_scores(Known(journal, batch.batch)):
        journal.lake.put(tables.RISK_SCORES, batch.batch, scored.withColumn("scored_at", F.lit(now())))


STEP = Step("risk_scores", ("reconciliation", "customer_scd2", "labels"), _score)
