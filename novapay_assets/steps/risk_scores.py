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
from novapay_assets.lake.batches import Batch, Journal, Step
from novapay_assets.lake.clock import now
from novapay_assets.lake.frames import Row, collect, meanwhile, union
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
    # Staged, the engine knows how few they are, and streams the month of scores past them.
    return known.lake.stage(known.with_feed(stated, union(uses)))


def _versions(known: Known, asked: DataFrame) -> DataFrame | None:
    """What the batch needs of `customer_scd2` as known; None if there are no customers."""
    if not known.batches_with("customers"):
        return None
    journal = known.journal
    # The stored view is quicker to read. It is this batch's until the writer takes in more customers.
    if known.lake.is_writing and "customers" not in journal.kinds(known.batch, journal.cursor("bronze")):
        versions = known.lake.read(tables.CUSTOMER_SCD2)
    else:
        versions = known.customer_scd2(asked)
    return known.lake.stage(features.versions_for(asked, versions))


def scores(known: Known, records: DataFrame, past: Known, policy: Policy) -> list[DataFrame]:
    """Scores records against one another, and against the scores stored by `past`.

    The rows come in the parts in which they are stored. Scoring, replay and hindsight all go through this.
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
        return []
    new, stored = _with_history(known, past, new, days)
    count = sum(day["records"] for day in days)
    tasks = min(known.lake.engine.parallelism, ceil(count / _FEWEST_IN_BUCKET))
    buckets = max(tasks, ceil(count / _MOST_IN_BUCKET))
    customers = stage(features.customers_of(new))
    parts = _stored_apart(new, days)
    with meanwhile(lambda: (_labels(known, past, new, days), _versions(known, customers))) as beside:
        habits = stage(features.from_habits(new, stored, customers, buckets))
    stated, versions = beside.result()
    labelled = stage(features.labelled(features.with_habits(new, habits), stored, stated)) if stated else None

    def scored(rows: DataFrame) -> DataFrame:
        featured = features.with_frauds(features.with_record(rows, versions), rows, labelled, buckets)
        return risk.score(features.with_habits(featured, habits), policy).withColumns(
            {"policy_version": F.lit(policy.version), "inputs": F.struct(*FEATURES.names)}
        )

    return list(map(scored, parts))


def _can_bring_scores(journal: Journal, number: int) -> bool:
    """Whether a batch can have new or amended records. One that a rate releases was scored when it came."""
    batch = journal.batch(number)
    if {"transactions", "decisions"}.intersection(batch.kinds):
        return True
    return number > 1 and batch.config != journal.batch(number - 1).config


def batch_scores(known: Known) -> list[DataFrame]:
    """The batch's rows of `risk_scores`, in parts, but for their stamp."""
    if not _can_bring_scores(known.journal, known.batch):
        return []
    events = known.facts(tables.QUARANTINE_EVENTS)
    records = risk.to_score(known.records("transactions"), events, _moving_entries(known), known.batch)
    return scores(known, records, known.before, parse_policy(known.journal.batch(known.batch).policy))


def _score(journal: Journal, batch: Batch) -> None:
    if parts := batch_scores(Known(journal, batch.batch)):
        stamp = F.lit(now())
        stamped = (rows.withColumn("scored_at", stamp) for rows in parts)
        journal.lake.put(tables.RISK_SCORES, batch.batch, *stamped)


STEP = Step("risk_scores", ("reconciliation", "customer_scd2", "labels"), _score)
