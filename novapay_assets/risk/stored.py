"""Stored scores, as a policy reads them."""

from collections.abc import Collection

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import QUARANTINE_EVENTS
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake import released
from novapay_assets.lake.batches import Batch
from novapay_assets.lake.frames import look_up, one
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import BATCHES
from novapay_assets.reference import customers
from novapay_assets.reference.views import customers_at
from novapay_assets.risk import history, scoring
from novapay_assets.risk.tables import BESIDE_INPUTS, FEATURES, FIELDS, RISK_SCORES


def keeps_fields(batch: Batch) -> bool:
    """Whether its scores have `extra`, and the other columns that came with it."""
    return batch.format > 1


def _last_without_fields(snapshot: Snapshot) -> int:
    if keeps_fields(snapshot.commit_log.batch(1)):
        return 0
    batches = snapshot.lake.arrow(BATCHES, ["batch", "format"], [("batch", "<=", snapshot.batch)])
    return max(row["batch"] for row in batches.to_pylist() if row["format"] is None)


def with_fields(snapshot: Snapshot, scores: DataFrame) -> DataFrame:
    """Gives the scores that were stored without their fields those of bronze, and of `customer_scd2`."""
    if not (last := _last_without_fields(snapshot)):
        return scores
    then, old = Snapshot(snapshot.commit_log, last), scores.where(F.col("batch") <= last)
    span = one(old.agg(F.min("position").alias("first"), F.max("position").alias("last")))
    if span["first"] is None:
        return scores
    records = then.upto(BRONZE).where(F.col("position").between(*span.values()))
    extra = records.select("position", "transaction.extra").join(
        old.select("position"), "position", "left_semi"
    )
    versions = customers_at(then, old.select("customer_id")).select(
        F.col("customer_id").alias("whose"),
        "valid_from",
        "valid_to",
        F.col("attributes").alias(FIELDS[1].name),
    )
    holds = (F.col("customer_id") == F.col("whose")) & customers.holds_at(F.col("as_at"))
    bare = look_up(old.drop(*(each.name for each in FIELDS)), scoring.with_plain_names(extra), "position")
    mended = versions.join(bare, holds, "right").select(scores.columns)
    return scores.where(F.col("batch") > last).unionByName(mended)


def may_have_updates(snapshot: Snapshot) -> bool:
    """Only a decision, a cut line, a feed that restates or another way of reading can bring one about."""
    if snapshot.batches_with("decisions") or snapshot.taken_back("transactions"):
        return True
    batch = snapshot.commit_log.batch(snapshot.batch)
    batches = snapshot.lake.arrow(
        BATCHES, ["batch", "settings", "types", "columns"], [("batch", "<=", batch.batch)]
    )
    # Types and columns are only ever added, so the first batch shows whether any was.
    first = batches.filter(pc.field("batch") == 1).to_pylist()[0]
    return (
        bool(batch.config.restating)
        or any((first[name] or released.BATCH[name]) != getattr(batch, name) for name in ("types", "columns"))
        or any(
            released.settings_from(text) != batch.config for text in batches["settings"].unique().to_pylist()
        )
    )


def standing(snapshot: Snapshot, scores: DataFrame) -> DataFrame:
    """Those of these scores that no later version has replaced."""
    return history.standing(scores, *replacements(snapshot), snapshot.batch + 1)


def replacements(snapshot: Snapshot) -> tuple[DataFrame, DataFrame]:
    return history.updates(snapshot.upto(RISK_SCORES)), history.renamings(snapshot.upto(QUARANTINE_EVENTS))


def flat(scores: DataFrame, columns: Collection[str]) -> DataFrame:
    """With those of these columns that are in `inputs` taken out of it."""
    nested = [name for name in FEATURES.names if name in columns and name not in BESIDE_INPUTS]
    return scores.drop(*nested).select("*", *(f"inputs.{name}" for name in nested)) if nested else scores


def readable(snapshot: Snapshot, scores: DataFrame, columns: Collection[str]) -> DataFrame:
    """The scores, with these features and fields as columns."""
    has_fields = any(each.name in columns for each in FIELDS)
    return flat(with_fields(snapshot, scores) if has_fields else scores, columns)
