"""The features that a policy declares.

Each transaction becomes one row for each key that the policy groups by. So one shuffle serves all the
features.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import spark_schema, union
from novapay_assets.lake.schema import COUNT, FLAG, TEXT, TIME
from novapay_assets.risk.features import exact_integers, frauds
from novapay_assets.risk.features.buckets import PLACE, by_bucket, ids_if_needed, stretches
from novapay_assets.risk.features.windows import EVER, NONE, Line, Spans, micros
from novapay_assets.risk.policy import column_of, syntax
from novapay_assets.risk.policy.conditions import Reader
from novapay_assets.risk.policy.declared import Declared
from novapay_assets.risk.policy.lists import Lists
from novapay_assets.risk.tables import RISK_SCORES

# A version of a transaction is known from its `batch`, and up to `until_batch`, if one replaced it.
_FACT = (*(name for name in PLACE if name != "role"), "until_batch")
_TYPES = {each.name: each.type for each in RISK_SCORES.columns} | {
    **dict.fromkeys(("replaced_at", "labelled_at", "withdrawn_at"), TIME),
    **dict.fromkeys(("until_batch", "label_position", "label_batch", "withdrawn_in"), COUNT),
    "is_fraud": FLAG,
}
# Gives these columns of the history within that reach, which may take in those who ask, with `until_batch`.
# With no reach, it gives the frauds of any age: a row for each of their labels.
Past = Callable[[timedelta | None, list[str]], DataFrame]


def _micros(feature: Declared) -> int:
    return feature.window // timedelta(microseconds=1)


def _columns(features: Iterable[Declared]) -> set[str]:
    """Those that they read of a transaction."""
    return {name for each in features for tree in each.trees for name in syntax.columns(tree)}


def _in_turns(rows: pa.RecordBatch) -> Iterator[Line]:
    """The rows as lines in which no transaction knew less than the one before it. A batch is one line."""
    while len(rows):
        line = Line(rows, "key")
        is_in_turn = line.knowledge >= np.maximum.accumulate(line.knowledge)
        yield line if is_in_turn.all() else Line(line.rows.filter(is_in_turn), "key")
        rows = line.rows.filter(~is_in_turn)


def _summed_up(feature: Declared, seen: Spans, shares: pa.Array) -> pa.Array:
    if feature.function == "distinct":
        return pa.array(
            seen.distinct(shares.dictionary_encode().indices.fill_null(-1).to_numpy().astype(int))
        )
    count = seen.count()
    if feature.type == COUNT:
        return pa.array(count)
    values = exact_integers.digits(shares)
    if feature.function == "max":
        ordered, ranks = np.unique(np.append(values, 0), return_inverse=True)
        return exact_integers.decimals(
            ordered[np.maximum(rank := seen.largest(ranks), 0)], rank != NONE, feature.type
        )
    total = seen.total(values)
    if feature.function == "avg":
        # It is rounded half away from zero.
        total = np.sign(total) * ((abs(total) + count // 2) // np.maximum(count, 1))
    return exact_integers.decimals(total, count > 0, feature.type)


@dataclass(frozen=True)
class Together:
    """Features that are worked out together: those of transactions, or else those of frauds."""

    features: Mapping[str, Declared]
    lists: Lists

    @property
    def of_frauds(self) -> bool:
        return any(each.function == "frauds" for each in self.features.values())

    @cached_property
    def _by_key(self) -> list[dict[str, Declared]]:
        keys = dict.fromkeys(each.by for each in self.features.values())
        return [{column_of(n): each for n, each in self.features.items() if each.by == by} for by in keys]

    @property
    def columns(self) -> set[str]:
        return _columns(self.features.values())

    def _keyed(
        self, rows: DataFrame, keys: Sequence[int], kept: tuple[str, ...], *, with_shares: bool
    ) -> DataFrame:
        """Each row once for each of these keys that it has. `which` is the key's place in `_by_key`."""
        shares = [(column_of(n), each.share_type) for n, each in self.features.items() if with_shares]
        schema = pa.schema(
            [*((name, _TYPES[name]) for name in kept), ("which", COUNT), ("key", TEXT), *shares]
        )

        def apply(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                reader = Reader(batch, self.lists)
                for which in keys:
                    group = self._by_key[which]
                    key = next(iter(group.values())).key(reader)
                    own = [
                        group[name].share(reader) if name in group else pa.nulls(len(batch), kind)
                        for name, kind in shares
                    ]
                    columns = [*map(batch.column, kept), pa.repeat(which, len(batch)), key, *own]
                    keyed = pa.record_batch(columns, names=schema.names)
                    yield keyed.filter(key.is_valid()) if key.null_count else keyed

        return rows.select(*sorted({*kept, *self._read_by(keys)})).mapInArrow(apply, spark_schema(schema))

    def _read_by(self, keys: Iterable[int]) -> set[str]:
        return _columns(each for which in keys for each in self._by_key[which].values())

    def _known(self, past: Past) -> DataFrame:
        """Keys that look back as many days share a reading of the past."""
        by_reach = defaultdict(list)
        for which, group in enumerate(self._by_key):
            days = ceil(max(each.window for each in group.values()) / timedelta(1))
            by_reach[None if self.of_frauds else timedelta(days)].append(which)
        kept = (*_FACT, *frauds.LABEL) if self.of_frauds else _FACT
        return union(
            self._keyed(past(reach, sorted({*PLACE, *self._read_by(keys)})), keys, kept, with_shares=True)
            for reach, keys in by_reach.items()
        )

    def _values(
        self, line: Line, facts: pa.RecordBatch, features: Mapping[str, Declared]
    ) -> dict[str, pa.Array]:
        group = line.groups(facts)
        spans = line.spans(facts, group, EVER)
        spans = spans.within(
            *(line.knowing(group, facts[name])[spans.fact] for name in ("batch", "until_batch"))
        )
        if self.of_frauds:
            spans = frauds.standing(line, facts, group, spans).of(np.asarray(facts["is_fraud"]))
        since, found = micros(facts["labelled_at" if self.of_frauds else "as_at"]), {}
        for name, feature in features.items():
            seen = line.until(spans.of(np.asarray(facts[name].is_valid())), group, since + _micros(feature))
            found[name] = _summed_up(feature, seen, facts[name])
        return found

    def _compute(self, asking: pa.RecordBatch, known: pa.Table) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
        parts = []
        for which, features in enumerate(self._by_key):
            theirs = known.filter(pc.field("which") == which)
            if not len(theirs):
                continue
            facts = frauds.in_order(theirs) if self.of_frauds else pa.concat_batches(theirs.to_batches())
            for line in _in_turns(asking.filter(pc.field("which") == which)):
                parts.append(
                    pa.table({"position": line.rows["position"]} | self._values(line, facts, features))
                )
        nothing = pa.schema([("position", COUNT), *self._added]).empty_table()
        whole = pa.concat_tables([nothing, *parts], promote_options="default")
        found = {name: whole[name].combine_chunks() for name in whole.column_names}
        return pa.record_batch(found), found

    @property
    def _added(self) -> list[pa.Field]:
        return [pa.field(column_of(name), each.type) for name, each in self.features.items()]

    def of(self, asking: DataFrame, past: Past, buckets: int) -> DataFrame:
        """By `position`, the features of those who ask. A feature that has seen nothing may be null."""
        asked = self._keyed(asking, range(len(self._by_key)), PLACE, with_shares=False)
        known, key, moment = self._known(past), ["which", "key"], F.unix_micros("as_at")
        if self.of_frauds:
            # Few keys have a fraud.
            asked = known.select(*key).distinct().join(asked, key, "inner")
        else:
            longest = F.array(
                *(F.lit(max(map(_micros, each.values()))).cast("long") for each in self._by_key)
            )
            since = F.col("first") - F.get(longest, F.col("which").cast("int"))
            near = (
                stretches(asked, *key).join(known, key, "inner").where(moment.between(since, F.col("last")))
            )
            known = near.withColumns(ids_if_needed()).drop("number", "first", "last", "has_versions")
        found = by_bucket(asked, known, "key", buckets, self._compute, self._added)
        if len(self._by_key) == 1:
            return found
        return found.groupBy("position").agg(*(F.max(each.name).alias(each.name) for each in self._added))


def grouped(features: Mapping[str, Declared], lists: Lists) -> list[Together]:
    parts = ({n: f for n, f in features.items() if (f.function == "frauds") == way} for way in (False, True))
    return [
        Together(part, lists.only(syntax.lists(tree for each in part.values() for tree in each.trees)))
        for part in parts
        if part
    ]
