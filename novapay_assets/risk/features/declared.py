"""Computes the features that a policy declares. `policy/declared.py` defines what a declaration means.

Each transaction becomes one row for each key that the policy groups by, so one shuffle serves all the
features.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from math import ceil
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import collect, spark_schema, union
from novapay_assets.lake.schema import COUNT, FLAG, TEXT, TIME
from novapay_assets.risk.features import frauds
from novapay_assets.risk.features.aggregates import Facts, Window
from novapay_assets.risk.features.buckets import ORDERING_COLUMNS, by_bucket, ids_if_needed, periods_by_key
from novapay_assets.risk.features.windows import EVER, SortedPartition
from novapay_assets.risk.policy import conditions, syntax
from novapay_assets.risk.policy.conditions import Evaluator
from novapay_assets.risk.policy.context import Context
from novapay_assets.risk.policy.declared import Declared
from novapay_assets.risk.policy.model import column_of
from novapay_assets.risk.tables import RISK_SCORES

# A version of a transaction counts from its `batch`, and up to `until_batch` if a later version replaced it.
_FACT = (*(name for name in ORDERING_COLUMNS if name != "role"), "until_batch")
_TYPES = {each.name: each.type for each in RISK_SCORES.columns} | {
    **dict.fromkeys(("replaced_at", "labelled_at", "withdrawn_at"), TIME),
    **dict.fromkeys(("until_batch", "label_position", "label_batch", "withdrawn_in"), COUNT),
    "is_fraud": FLAG,
}


class History(Protocol):
    """Reads the transactions that a feature looks back on. They may include the rows being scored.

    Both methods return the requested columns and `until_batch`.
    """

    def transactions(self, reach: timedelta, columns: list[str], indexed_by: str | None) -> DataFrame:
        """Returns the transactions up to `reach` before the rows being scored.

        If `indexed_by` names a key of the scores' index, only those that share it with such a row are needed.
        """

    def frauds(self, columns: list[str]) -> DataFrame:
        """Returns the frauds of any age, once for each of their labels and with the label's columns."""


def _micros(feature: Declared) -> int:
    return feature.window // timedelta(microseconds=1)


def _columns(features: Iterable[Declared]) -> set[str]:
    """Returns the columns that the features read from a transaction."""
    return {name for each in features for tree in each.trees for name in syntax.columns(tree)}


def _index_key(features: Mapping[str, Declared]) -> str | None:
    """Returns the key that these features share, if the scores' index has it and all that they read."""
    assert RISK_SCORES.index
    by = next(iter(features.values())).by
    is_covered = _columns(features.values()) <= set(RISK_SCORES.index.columns)
    return by if is_covered and by in RISK_SCORES.index.keys else None


def _split_by_batch_order(rows: pa.RecordBatch) -> Iterator[SortedPartition]:
    """Splits the rows into sorted partitions in which a key's batch numbers never decrease.

    The rows of a single batch make one partition.
    """
    while len(rows):
        partition = SortedPartition(rows, "key")
        is_in_order = partition.as_of_key >= np.maximum.accumulate(partition.as_of_key)
        yield partition if is_in_order.all() else SortedPartition(partition.rows.filter(is_in_order), "key")
        rows = partition.rows.filter(~is_in_order)


def _window(column: str, feature: Declared) -> Window:
    """Returns the feature as a window over the column that has each fact's contribution to it."""
    function = feature.function
    return Window("count" if function == "frauds" else function, _micros(feature), column)


@dataclass(frozen=True, eq=False)
class FeatureGroup:
    """Features that are computed in one shuffle: either those over transactions, or those over frauds."""

    features: Mapping[str, Declared]
    context: Context

    @property
    def of_frauds(self) -> bool:
        return any(each.function == "frauds" for each in self.features.values())

    @cached_property
    def _by_key(self) -> list[dict[str, Declared]]:
        """Returns one mapping from column name to feature for each distinct `by`."""
        keys = dict.fromkeys(each.by for each in self.features.values())
        return [{column_of(n): each for n, each in self.features.items() if each.by == by} for by in keys]

    @property
    def columns(self) -> set[str]:
        return _columns(self.features.values())

    def _keyed(
        self, rows: DataFrame, keys: Sequence[int], kept: tuple[str, ...], *, with_contributions: bool
    ) -> DataFrame:
        """Returns each row once for each of `keys` that it has. `which` is the key's index in `_by_key`."""
        contributions = [
            (column_of(n), each.contribution_type) for n, each in self.features.items() if with_contributions
        ]
        schema = pa.schema(
            [*((name, _TYPES[name]) for name in kept), ("which", COUNT), ("key", TEXT), *contributions]
        )

        def apply(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                evaluator = Evaluator(batch, self.context)
                for which in keys:
                    group = self._by_key[which]
                    key = next(iter(group.values())).key(evaluator)
                    own = [
                        group[name].contribution(evaluator) if name in group else pa.nulls(len(batch), kind)
                        for name, kind in contributions
                    ]
                    columns = [*map(batch.column, kept), pa.repeat(which, len(batch)), key, *own]
                    keyed = pa.record_batch(columns, names=schema.names)
                    yield keyed.filter(key.is_valid()) if key.null_count else keyed

        return rows.select(*sorted({*kept, *self._read_by(keys)})).mapInArrow(apply, spark_schema(schema))

    def _read_by(self, keys: Iterable[int]) -> set[str]:
        return _columns(each for which in keys for each in self._by_key[which].values())

    def _facts(self, history: History) -> DataFrame:
        """Returns the facts by key. Keys whose windows span as many days share one scan of the history."""
        reads = defaultdict(list)
        for which, group in enumerate(self._by_key):
            days = ceil(max(each.window for each in group.values()) / timedelta(1))
            reads[(None, None) if self.of_frauds else (timedelta(days), _index_key(group))].append(which)
        kept = (*_FACT, *frauds.LABEL) if self.of_frauds else _FACT
        parts = []
        for (reach, indexed_by), keys in reads.items():
            columns = sorted({*ORDERING_COLUMNS, *self._read_by(keys)})
            rows = history.transactions(reach, columns, indexed_by) if reach else history.frauds(columns)
            parts.append(self._keyed(rows, keys, kept, with_contributions=True))
        return union(parts)

    def _values(
        self, partition: SortedPartition, facts: pa.RecordBatch, features: Mapping[str, Declared]
    ) -> dict[str, pa.Array]:
        """Returns the values of one key's features for each row of the partition."""
        group = partition.groups(facts)
        ranges = partition.ranges(facts, group, EVER)
        ranges = ranges.within(
            *(
                partition.first_row_from_batch(group, facts[name])[ranges.fact]
                for name in ("batch", "until_batch")
            )
        )
        if self.of_frauds:
            ranges = frauds.where_label_is_latest(partition, facts, group, ranges).of(
                np.asarray(facts["is_fraud"])
            )
        known = Facts(partition, facts, group, ranges, since="labelled_at" if self.of_frauds else "as_at")
        windows = {name: _window(name, feature) for name, feature in features.items()}
        values = known.features(windows)
        for name, feature in features.items():
            if feature.clearing_list:
                rows = partition.rows
                cleared_in = self.context.lists.listed_in(feature.clearing_list, rows["customer_id"], rows)
                if cleared_in.any():
                    values[name] = frauds.labelled_after(known.seen_in(windows[name]), facts, cleared_in)
        return values

    def _compute_bucket(
        self, new_rows: pa.RecordBatch, known: pa.Table
    ) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
        """Computes all the features for one bucket, on an executor."""
        parts = []
        for which, features in enumerate(self._by_key):
            of_key = known.filter(pc.field("which") == which)
            if not len(of_key):
                continue
            facts = frauds.in_order(of_key) if self.of_frauds else pa.concat_batches(of_key.to_batches())
            for partition in _split_by_batch_order(new_rows.filter(pc.field("which") == which)):
                parts.append(
                    pa.table(
                        {"position": partition.rows["position"]} | self._values(partition, facts, features)
                    )
                )
        empty = pa.schema([("position", COUNT), *self._added]).empty_table()
        whole = pa.concat_tables([empty, *parts], promote_options="default")
        found = {name: whole[name].combine_chunks() for name in whole.column_names}
        return pa.record_batch(found), found

    @property
    def _added(self) -> list[pa.Field]:
        return [pa.field(column_of(name), each.type) for name, each in self.features.items()]

    def compute(self, new_rows: DataFrame, history: History, buckets: int) -> DataFrame:
        """Returns the features of `new_rows` by `position`. A feature with no history may be null."""
        kept = (*ORDERING_COLUMNS, "customer_id") if self.of_frauds else ORDERING_COLUMNS
        keyed_rows = self._keyed(new_rows, range(len(self._by_key)), kept, with_contributions=False)
        known, key, moment = self._facts(history), ["which", "key"], F.unix_micros("as_at")
        if self.of_frauds:
            # Few keys have a fraud, so the rows of all other keys are dropped before the shuffle.
            keyed_rows = known.select(*key).distinct().join(keyed_rows, key, "inner")
        else:
            longest = F.array(
                *(F.lit(max(map(_micros, each.values()))).cast("long") for each in self._by_key)
            )
            since = F.col("first") - F.get(longest, F.col("which").cast("int"))
            near = (
                periods_by_key(keyed_rows, *key)
                .join(known, key, "inner")
                .where(moment.between(since, F.col("last")))
            )
            known = near.withColumns(ids_if_needed()).drop("number", "first", "last", "has_versions")
        found = by_bucket(keyed_rows, known, "key", buckets, self._compute_bucket, self._added)
        if len(self._by_key) == 1:
            return found
        return found.groupBy("position").agg(*(F.max(each.name).alias(each.name) for each in self._added))


def with_a_key(rows: DataFrame, features: Mapping[str, Declared], context: Context) -> dict[str, Declared]:
    """Returns the features without those whose key is made from a field, and is null in all of these rows.

    Most feeds have no device or card, and the features that need one then cost no read of the history.
    """
    read = {each.by: syntax.columns(syntax.tree(each.by)) for each in features.values()}
    columns = {"extra", "customer_id", "feed", *conditions.WHEN.names}
    if not (keys := [by for by in read if "extra" in read[by] and read[by] <= columns]):
        return dict(features)

    def present(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            evaluator = Evaluator(batch, context)
            found = [by for by in keys if evaluator.key(syntax.tree(by)).null_count < len(batch)]
            yield pa.record_batch({"by": pa.array(found, TEXT)})

    answers = rows.select(*columns).mapInArrow(present, spark_schema(pa.schema({"by": TEXT})))
    absent = set(keys) - {row["by"] for row in collect(answers)}
    return {name: each for name, each in features.items() if each.by not in absent}


def grouped(features: Mapping[str, Declared], context: Context) -> list[FeatureGroup]:
    """Splits the features into at most two groups, each with only the lists that it uses."""
    parts = (
        {n: f for n, f in features.items() if (f.function == "frauds") == of_frauds}
        for of_frauds in (False, True)
    )
    return [
        FeatureGroup(part, context.with_only({name for each in part.values() for name in each.lists}))
        for part in parts
        if part
    ]
