"""Gathers what some transactions can see of the past, and has their features worked out."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import cached_property, reduce
from itertools import pairwise
from math import ceil
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import QUARANTINE_EVENTS
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.delta.data_files import File, files_of
from novapay_assets.lake.engine.frames import Row, collect, in_background, in_parallel, look_up, null, union
from novapay_assets.lake.schema import COUNT
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import CUSTOMER_SCD2
from novapay_assets.reference.views import customers_at
from novapay_assets.risk import scoring, stored
from novapay_assets.risk.features import declared, history, record
from novapay_assets.risk.features import groups as features
from novapay_assets.risk.features.buckets import bucket_count
from novapay_assets.risk.features.declared import Past
from novapay_assets.risk.features.windows import MONTH
from novapay_assets.risk.labels import fraud_scores, resolving
from novapay_assets.risk.labels.views import has_labels, known_labels
from novapay_assets.risk.policy import Policy
from novapay_assets.risk.policy.lists import Lists
from novapay_assets.risk.tables import RISK_SCORES

_MAX_PERIODS = 20
_MONTH = timedelta(microseconds=MONTH)
# A window is in hours, and clocks change.
_SLACK = timedelta(1)


def periods(days: Sequence[date], reach: timedelta = _MONTH) -> list[tuple[date, date]]:
    """The first and last of each run of days that are in reach of one another, in order."""
    ordered = sorted(days)
    gaps = sorted(pairwise(ordered), key=lambda gap: gap[0] - gap[1])[: _MAX_PERIODS - 1]
    wide = (day for a, b in gaps if b - a > reach + _SLACK for day in (a, b))
    edges = sorted([ordered[0], ordered[-1], *wide])
    return list(zip(edges[::2], edges[1::2], strict=True))


def in_reach_of(days: Sequence[date], reach: timedelta = _MONTH) -> Column:
    """Period by period, so that one stray old record does not have all the years between read."""
    back = ceil((reach + _SLACK) / timedelta(1))
    reaches = ((date.fromordinal(max(a.toordinal() - back, 1)), b) for a, b in periods(days, reach))
    return reduce(or_, (F.col("business_date").between(*each) for each in reaches))


def most_in_reach(past: Snapshot, days: Sequence[date]) -> int:
    """The stored scores in files that reach the month before these days. It asks no engine."""
    if RISK_SCORES.name not in past.lake.tables:
        return 0
    reaches = [
        (first.toordinal() - (_MONTH + _SLACK).days, last.toordinal()) for first, last in periods(days)
    ]

    def is_near(file: File) -> bool:
        first, last = file.get("min.business_date") or date.min, file.get("max.business_date") or date.max
        is_known = (file.get("min.batch") or 0) <= past.batch
        return is_known and any(first.toordinal() <= b and a <= last.toordinal() for a, b in reaches)

    return sum(file["num_records"] or 0 for file in files_of(past.lake.delta(RISK_SCORES)) if is_near(file))


def fields_in(rows: DataFrame) -> set[str]:
    """The names in their `extra`."""
    return {
        row["name"] for row in collect(rows.select(F.explode(F.map_keys("extra")).alias("name")).distinct())
    }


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
    return snapshot.lake.compute_once(record.versions_for(asked, versions))


class Gathering:
    """For records that `scoring.priced` gave: against one another, and against the scores stored by `past`.

    `days` has their counts, and their first and last moment, by business date.
    """

    def __init__(self, snapshot: Snapshot, past: Snapshot, new: DataFrame, days: list[Row]) -> None:
        self._snapshot, self._past = snapshot, past
        self._span = min(day["first"] for day in days), max(day["last"] for day in days)
        self._dates = [day["business_date"] for day in days]
        self._stage, self._scored = snapshot.lake.compute_once, past.upto(RISK_SCORES)
        records, engine = sum(day["records"] for day in days), snapshot.lake.engine
        self._buckets = bucket_count(records, most_in_reach(past, self._dates), engine.parallelism)
        if any(day["may_repeat"] for day in days):
            earlier = past.with_ids(RISK_SCORES, new.where("may_repeat"))
            new = self._stage(scoring.with_repeats(new, earlier))
        self._has_updates = any(day["updates"] for day in days)
        self.new = history.with_replacement(new) if self._has_updates else history.unreplaced(new)

    @cached_property
    def _replacements(self) -> tuple[DataFrame, DataFrame] | None:
        if not (self._has_updates or stored.may_have_updates(self._snapshot)):
            return None
        updates = history.updates(self._scored).unionByName(history.updates(self.new))
        return updates, history.renamings(self._snapshot.upto(QUARANTINE_EVENTS))

    def _standing(self, scores: DataFrame) -> DataFrame:
        """Those of these stored scores that the new records can see, each with its `replaced_at`."""
        counted = scores.where(F.col("role") != "repeat")
        if not self._replacements:
            return history.unreplaced(counted)
        return history.standing(counted, *self._replacements, self._past.batch + 1)

    def _labels(self, policy: Policy) -> DataFrame | None:
        """Those that a transaction of these days can see, with their feeds; None if there are none."""
        if not has_labels(self._snapshot):
            return None
        first, last = self._span
        reach = max([_MONTH, *(each.window for each in policy.features.values())])
        since, month = (F.lit(first) - F.lit(back) for back in (reach, _MONTH))
        uses = union(rows.select(*ID, "as_at") for rows in (self._scored, self.new))
        near = F.col("labelled_at").between(since, F.lit(last))
        found = known_labels(self._snapshot, lambda each: each.where(near), uses)
        # Staged, the engine knows how few they are, and streams the month of scores past them.
        found = self._stage(resolving.of_frauds(found, also=F.col("labelled_at") >= month))
        return None if found.isEmpty() else found

    def _past_of(self, new: DataFrame, known: DataFrame | None) -> Past:
        def past(reach: timedelta | None, columns: list[str]) -> DataFrame:
            if reach:
                scores = self._scored.where(in_reach_of(self._dates, reach))
            else:
                scores = fraud_scores.of_frauds(self._snapshot, self._past)
            both = (self._standing(stored.flat(scores, columns)), new.where(F.col("role") != "repeat"))
            facts = union(each.select(columns) for each in both).withColumn("until_batch", null(COUNT))
            return features.with_labels(facts, resolving.of_frauds(known)) if known and not reach else facts

        return past

    def featured(self, policy: Policy, lists: Lists) -> Callable[[DataFrame], DataFrame]:
        """Gives what adds every feature to some of `new`."""
        new, stage, buckets = self.new, self._stage, self._buckets
        near = self._scored.where(in_reach_of(self._dates))
        month, customers = self._standing(near), stage(features.customers_of(new))
        with (
            in_background(lambda: (self._labels(policy), _versions(self._snapshot, customers))) as beside,
            in_background(lambda: fields_in(new) if "extra" in policy.columns else set()) as named,
        ):
            habits = stage(features.from_habits(new, month, customers, buckets))
        (known, versions), extra = beside.result(), named.result()
        labelled = (
            stage(features.labelled(features.with_habits(new, habits), month, known)) if known else None
        )
        volumes = features.merchant_volumes(new, near, labelled, self._span) if labelled else None

        def built_in(rows: DataFrame) -> DataFrame:
            found = features.with_frauds(record.with_record(rows, versions), rows, labelled, buckets)
            return features.with_habits(features.with_fraud_percent(found, volumes), habits)

        # A feature that can have seen nothing is left to the policy, at no cost.
        due = {
            name: each
            for name, each in policy.features.items()
            if not each.lacks_key(extra) and (known or each.function != "frauds")
        }
        groups = declared.grouped(due, lists)
        needs = {name for each in groups for name in each.columns}
        asking = stage(built_in(new)) if needs and not needs <= set(new.columns) else new
        own = in_parallel(lambda each: stage(each.of(asking, self._past_of(asking, known), buckets)), *groups)
        return lambda rows: reduce(lambda a, b: look_up(a, b, "position"), own, built_in(rows))
