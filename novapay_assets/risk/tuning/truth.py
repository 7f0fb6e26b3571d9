"""Scored transactions, each once, with what has since become known of them."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.periods.days import Days
from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import Row, collect, look_up, one
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk import stored
from novapay_assets.risk.cases import queue
from novapay_assets.risk.features.buckets import PLACE
from novapay_assets.risk.labels.views import latest_labels
from novapay_assets.risk.tables import FEATURES, READABLE, RISK_SCORES
from novapay_assets.risk.tuning.tally import JUDGED_SHARE

# Labels without labelled_at that land long after their payments would make every payment look too recent.
_LONGEST_WAIT_DAYS = 120
# No policy queues nine frauds in ten. If that is what the labels show, nobody has looked at the rest.
_FOUND_APART_SHARE = 0.1
# More good labels than this, outside the queue, are no stray word from a customer.
_SAMPLE_SHARE = 0.05
# So long before the first labelled transaction, a lack of labels may still be chance.
_LEAD = timedelta(30)


@dataclass(frozen=True)
class Labelling:
    """What a person says of their labels."""

    # How long a fraud's label can take. None: as long as they are seen to.
    days: int | None = None
    # Whether every fraud gets one, queued or not. False: only where the labels show it.
    is_complete: bool = False


@dataclass(frozen=True)
class Coverage:
    """Where a transaction that has no label counts as good."""

    # The feeds whose frauds are labelled whether they were queued or not, each from its moment.
    since: dict[str, datetime]
    other_feeds: list[str]
    until: datetime | None

    def of_rows(self) -> Column:
        """settled; or else why a missing label says nothing: too_recent or unjudged."""
        moment = F.col("as_at")
        covered = (
            (F.col("feed") == feed) & (moment >= F.lit(first) - F.lit(_LEAD))
            for feed, first in self.since.items()
        )
        is_past = moment <= F.lit(self.until) if self.until else F.lit(False)
        return (
            F.when(~reduce(or_, covered, F.lit(False)), "unjudged")
            .when(is_past, "settled")
            .otherwise("too_recent")
        )


@dataclass(frozen=True)
class Truth:
    # PLACE, business_date, all that a condition can read, `coverage`, and `is_fraud`: null where unknown.
    rows: DataFrame
    coverage: Coverage
    # The built-in features that were added after the first of the rows was scored.
    newer_features: set[str]


def _settled_until(snapshot: Snapshot, judged: DataFrame, label_days: int | None) -> datetime | None:
    wait_days = (F.unix_seconds("labelled_at") - F.unix_seconds("as_at")) / 86_400
    # An analyst is quicker than a chargeback, and says nothing of how long the others take.
    is_awaited = F.col("is_fraud") & F.col("decided_by").isNull()
    found = one(
        judged.agg(
            F.max("labelled_at").alias("last_label"),
            F.max("as_at").alias("last_labelled"),
            F.percentile(F.when(is_awaited, wait_days), 0.95).alias("wait_days"),
        )
    )
    if found["last_label"] is None:
        return None
    last_label = min(found["last_label"], snapshot.commit_log.batch(snapshot.batch).started_at)
    if label_days is not None:
        return last_label - timedelta(label_days)
    wait = min(max(math.ceil(found["wait_days"] or 0), 0), _LONGEST_WAIT_DAYS)
    # Nothing shows that anyone has looked past the last labelled transaction.
    return min(last_label - timedelta(wait), found["last_labelled"])


def _finds_all_frauds(feed: Row) -> bool:
    """Whether a feed's labels show that a fraud gets one though it was not queued."""
    # A young feed has no day whose labels are all due.
    if feed["low_good"] + feed["low_frauds"] >= JUDGED_SHARE * (feed["low_and_due"] or feed["low"]) > 0:
        return True
    # Whoever labels a sample both ways has said nothing of the rest.
    reviews_queue = feed["queued_good"] > (feed["queued"] - feed["queued_frauds"]) / 2
    is_sample = feed["low_good"] > feed["low_frauds"] and (
        reviews_queue or feed["low_good"] > _SAMPLE_SHARE * feed["low"]
    )
    return feed["disputed" if is_sample else "found_apart"] > _FOUND_APART_SHARE * (
        feed["low_frauds"] + feed["queued_frauds"]
    )


def _coverage(snapshot: Snapshot, scores: DataFrame, judged: DataFrame, labelling: Labelling) -> Coverage:
    until = _settled_until(snapshot, judged, labelling.days)
    is_low, is_fraud, is_disputed = (
        F.col("level") == "low",
        F.col("is_fraud"),
        F.col("chargeback").isNotNull(),
    )
    is_apart = (is_low & F.col("decided_by").isNull()) | is_disputed
    counted = {
        "low": is_low,
        "low_and_due": is_low & (F.col("as_at") <= F.lit(until) if until else F.lit(True)),
        "low_good": is_low & ~is_fraud,
        "low_frauds": is_low & is_fraud,
        "queued": ~is_low,
        "queued_good": ~is_low & ~is_fraud,
        "queued_frauds": ~is_low & is_fraud,
        "found_apart": is_fraud & is_apart,
        "disputed": is_disputed,
    }
    rows = look_up(scores.select("position", "feed", "as_at", "level"), judged.drop("as_at"), "position")
    feeds = rows.groupBy("feed").agg(
        *(F.count_if(holds).alias(name) for name, holds in counted.items()),
        F.min("as_at").alias("first"),
        F.min(F.when(is_fraud.isNotNull() & is_apart, F.col("as_at"))).alias("first_labelled"),
    )
    since, others = {}, []
    for feed in collect(feeds.orderBy("feed")):
        if labelling.is_complete:
            since[feed["feed"]] = feed["first"]
        elif _finds_all_frauds(feed):
            since[feed["feed"]] = feed["first_labelled"] or feed["first"]
        else:
            others.append(feed["feed"])
    return Coverage(since, others, until)


def read_truth(snapshot: Snapshot, days: Days, labelling: Labelling) -> Truth:
    stage = snapshot.lake.compute_once
    standing = stored.standing(snapshot, snapshot.upto(RISK_SCORES).where(F.col("role") != "repeat"))
    if gone := queue.voided(snapshot):
        standing = standing.join(gone, "position", "left_anti")
    chosen = standing.where(days.include())
    if not (first_batch := snapshot.batch and one(chosen.agg(F.min("batch").alias("first")))["first"]):
        raise NovapayError(f"There is no score {days}. `novapay run` scores what has landed.")

    verdicts = latest_labels(snapshot).select(*ID, "is_fraud", "labelled_at", "decided_by", "chargeback")
    judged = stage(verdicts.join(standing.select(*ID, "position", "as_at"), ID, "inner").drop(*ID))
    coverage = _coverage(snapshot, standing, judged, labelling)
    columns = list(dict.fromkeys([*PLACE, "business_date", *READABLE.names]))
    rows = stored.flat(chosen, columns).select(*columns, coverage.of_rows().alias("coverage"))
    is_fraud = F.coalesce("is_fraud", F.when(F.col("coverage") == "settled", False))
    rows = look_up(rows, judged.select("position", "is_fraud"), "position").withColumn("is_fraud", is_fraud)
    newer = set(FEATURES.names) - set(snapshot.commit_log.batch(first_batch).features)
    return Truth(stage(rows), coverage, newer)
