"""Holds the stored tables against the same tables made again from bronze.

It changes no table. It only notes how far it got, so that the next time it can check that part by digest.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake import seal
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.delta.damage import UNREADABLE
from novapay_assets.lake.engine.frames import Row, collect, conform
from novapay_assets.lake.findings import NAMED
from novapay_assets.lake.schema import Mart, Table
from novapay_assets.lake.scratch_lake import temporary
from novapay_assets.lake.seal import Seal
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Lake
from novapay_assets.marts.definitions import MARTS
from novapay_assets.marts.views import comparable_warehouse
from novapay_assets.marts.warehouse import Warehouse
from novapay_assets.pipeline import verified
from novapay_assets.pipeline.deriving import DERIVED, REMADE, Derived, derive, named
from novapay_assets.pipeline.steps import LAKE_SCHEMA, Plan
from novapay_assets.settings import Home

_STEP_OF = {table.name: step for step, tables in LAKE_SCHEMA.items() for table in tables}
# When steps ran, and what follows from that.
_STAMPS = (
    "scored_at",
    "ingested_at",
    "published_at",
    "notified_at",
    "score_to_notification_s",
    "arrival_to_notification_s",
    "arrival_to_bronze_s",
    "bronze_to_score_s",
    "score_to_publication_s",
    "arrival_to_score_s",
)
# A row is named by the first of these that its table has.
_KEYS = (
    ("decision_id",),
    ("record_id", "transaction_id", "batch"),
    ("currency", "rate_date", "batch"),
    ("customer_id", "valid_from"),
    ("business_date", "feed", "currency"),
    ("business_date", "merchant_id"),
    ("business_date", "currency"),
    ("date", "feed", "account"),
    ("path", "batch"),
    ("position",),
)


@dataclass(frozen=True)
class Comparison:
    table: str
    # How many rows are only on one side: a changed row is on both, so it counts once.
    differing: int
    examples: list[str]


def _text(field: pa.Field) -> Column:
    value = F.col(field.name)
    if pa.types.is_map(field.type):
        # Engines may order a map's keys differently.
        value = F.sort_array(F.map_entries(value))
    if pa.types.is_nested(field.type):
        return F.to_json(F.struct(value.alias("value")))
    return F.coalesce(value.cast("string"), F.lit("\x00"))


def _difference(key: str, stored: list[Row], due: list[Row]) -> str:
    extra, missing = list(stored), []
    for row in due:
        if row in extra:
            extra.remove(row)
        else:
            missing.append(row)
    if extra and missing:
        found, should = extra[0], missing[0]
        columns = (
            f"{name} is {found[name]}, not {value}" for name, value in should.items() if found[name] != value
        )
        return f"{key}: {'; '.join(columns)}"
    return f"{key}: {'missing' if missing else 'stored once too often' if due else 'should not be there'}"


def compare(table: Table, stored: DataFrame, due: DataFrame) -> Comparison:
    fields = [field for field in table.columns if field.name not in _STAMPS]
    names = next((key for key in _KEYS if set(key) <= set(table.names)), table.names[:1])
    key = F.concat_ws(
        ", ",
        *(
            F.concat(F.lit(f"{name} "), F.coalesce(F.col(name).cast("string"), F.lit("none")))
            for name in names
        ),
    )
    sides = [
        conform(rows, table).select(key.alias("key"), *(field.name for field in fields))
        for rows in (stored, due)
    ]
    digest = F.xxhash64(F.concat_ws("\x1f", *map(_text, fields))).alias("digest")
    first, second = (
        rows.select("key", digest, F.lit(side).alias("side"))
        for rows, side in zip(sides, (1, -1), strict=True)
    )
    unmatched = first.unionByName(second).groupBy("key", "digest").agg(F.sum("side").alias("side"))
    keys = unmatched.where(F.col("side") != 0).select("key").distinct()
    first_keys = [row["key"] for row in collect(keys.orderBy("key").limit(NAMED))]
    if not first_keys:
        return Comparison(table.name, 0, [])
    found, should = (collect(rows.where(F.col("key").isin(*first_keys))) for rows in sides)
    examples = [
        _difference(key, *([row for row in rows if row["key"] == key] for rows in (found, should)))
        for key in first_keys
    ]
    return Comparison(table.name, keys.count() if len(first_keys) == NAMED else len(first_keys), examples)


def _safely(table: Table, stored: Callable[[], DataFrame], due: DataFrame) -> Comparison:
    try:
        return compare(table, stored(), due)
    except UNREADABLE as error:
        return Comparison(
            table.name, max(due.count(), 1), [f"it cannot be read: {str(error).splitlines()[0]}"]
        )


def _view(stored: CommitLog, made: CommitLog, table: Table) -> Iterator[Comparison]:
    """It is compared only while no pass is under way, since it changes before its step commits."""
    lake, cursor = stored.lake, stored.cursor(_STEP_OF[table.name])
    if cursor == made.head:
        found = _safely(table, partial(lake.read, table), made.lake.read(table))
        if not found.differing or CommitLog(lake).cursor("bronze") == cursor:
            yield found


def _facts(stored: CommitLog, derived: Derived, table: Table, trusted: Seal) -> Comparison:
    """Compares the rows of the batches that were computed again."""
    lake, step, batch = stored.lake, _STEP_OF[table.name], F.coalesce("batch", F.lit(0))
    lost = derived.lost.get(table.name, [])
    damaged = [each for each in derived.damaged.get(table.name, []) if each not in lost]
    is_computed = ~batch.between(1, trusted.reach(step)) | batch.isin(*damaged, 0)

    def compared(rows: Column) -> Comparison:
        return _safely(
            table, lambda: lake.read(table).where(rows), derived.commit_log.lake.read(table).where(rows)
        )

    found, cursor = compared(is_computed), stored.cursor(step)
    # A pass that is under way has written rows that are not committed yet.
    if found.differing and CommitLog(lake).cursor("bronze") > cursor:
        found = compared(is_computed & (batch <= cursor))
    if not lost:
        return found
    said = f"{named(lost)}: the sealed rows differ from their digest, and today's rules give others"
    return Comparison(table.name, found.differing + len(lost), [said, *found.examples][:NAMED])


def _lake(stored: CommitLog, derived: Derived, trusted: Seal) -> Iterator[Comparison]:
    for table in DERIVED:
        if table.is_view:
            yield from _view(stored, derived.commit_log, table)
        else:
            yield _facts(stored, derived, table, trusted)


def _is_outdated(warehouse: Warehouse, mart: Mart) -> bool:
    try:
        return not warehouse.has([mart])
    except UNREADABLE:
        return False


def _marts(home: Home, lake: Lake, made: CommitLog) -> Iterator[Comparison]:
    if not (warehouse := comparable_warehouse(home, Snapshot(CommitLog(lake), made.head))):
        return
    for each in MARTS:
        if _is_outdated(warehouse, each.mart):
            # It is new, or has new columns, and the next publication fills it.
            continue
        due = each.rows(Snapshot(made, warehouse.cursor()), 0)
        # Other Delta readers see a mart's newest version. It may be ahead only while a publication is due.
        newest = partial(
            lake.spark.read.format("delta").load, lake.engine.path_to(str(home.warehouse / each.mart.name))
        )
        found = _safely(each.mart, newest, due)
        if found.differing and CommitLog(lake).head > warehouse.cursor():
            found = _safely(each.mart, partial(warehouse.read, each.mart), due)
        yield found


def verify(home: Home, plan: Plan, *, everything: bool = False) -> tuple[int, list[Comparison]]:
    """The batch up to which the lake was compared, and each table's result.

    With `everything`, no batch is taken on its digest: all are computed under today's rules.
    """
    stored = CommitLog(Lake.for_reading(home))
    if not (upto := stored.cursor("bronze")):
        return 0, []
    trusted = Seal() if everything else verified.recall(stored) or seal.read(stored.lake)
    with temporary(stored.lake, REMADE) as scratch:
        derived = derive(plan, scratch, upto, trusted)
        found = [*_lake(stored, derived, trusted), *_marts(home, stored.lake, derived.commit_log)]
        if not any(each.differing for each in found):
            verified.keep(stored, trusted.extended(stored, LAKE_SCHEMA))
        return upto, found
