"""Declared features for scores that are stored already: the values that each would have had in its batch."""

from collections.abc import Mapping
from datetime import timedelta
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import collect, look_up
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk import stored
from novapay_assets.risk.features import declared, history
from novapay_assets.risk.features.buckets import bucket_count
from novapay_assets.risk.features.builder import fields_in, in_reach_of, most_in_reach
from novapay_assets.risk.features.groups import with_labels
from novapay_assets.risk.labels import resolving
from novapay_assets.risk.labels.views import known_labels
from novapay_assets.risk.policy.declared import Declared
from novapay_assets.risk.policy.lists import Lists
from novapay_assets.risk.tables import RISK_SCORES


def with_declared(
    snapshot: Snapshot, rows: DataFrame, features: Mapping[str, Declared], lists: Lists
) -> DataFrame:
    """`rows` are those of a `Truth`."""
    if not features:
        return rows
    stage, extra = snapshot.lake.compute_once, fields_in(rows)
    days = collect(rows.groupBy("business_date").count())
    dates, records = [day["business_date"] for day in days], sum(day["count"] for day in days)
    buckets = bucket_count(records, most_in_reach(snapshot, dates), snapshot.lake.engine.parallelism)
    scores = snapshot.upto(RISK_SCORES).where(F.col("role") != "repeat")

    def past(reach: timedelta | None, columns: list[str]) -> DataFrame:
        def facts(chosen: DataFrame) -> DataFrame:
            read = stored.flat(chosen, columns).select(*(set(columns) - {"replaced_at"}))
            return history.as_known_in_turn(read, *stored.replacements(snapshot))

        if reach:
            return facts(scores.where(in_reach_of(dates, reach)))
        known = stage(resolving.of_frauds(known_labels(snapshot)))
        accused = known.select("transaction_id").distinct()
        return with_labels(facts(stage(accused.join(scores, "transaction_id", "inner"))), known)

    due = {name: each for name, each in features.items() if not each.lacks_key(extra)}
    found = [stage(together.of(rows, past, buckets)) for together in declared.grouped(due, lists)]
    return reduce(lambda so_far, more: look_up(so_far, more, "position"), found, rows)
