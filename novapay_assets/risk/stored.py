"""Stored scores, as a policy reads them."""

from collections.abc import Collection

import pyarrow.compute as pc
from pyspark.sql import DataFrame

from novapay_assets.books.tables import QUARANTINE_EVENTS
from novapay_assets.lake.delta import data_files
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import BATCHES
from novapay_assets.risk.features import history
from novapay_assets.risk.tables import BESIDE_INPUTS, FEATURES, RISK_SCORES
from novapay_assets.settings import Settings


def may_have_updates(snapshot: Snapshot) -> bool:
    """Whether any score is an update, or a decision, a cut line or another way of reading can make one."""
    scores = data_files.files_of(snapshot.lake.delta(RISK_SCORES)) if snapshot.batch else []
    # Of the roles, "update" sorts last.
    if any(file.get("max.role") == "update" for file in scores):
        return True
    if snapshot.batches_with("decisions") or snapshot.retracted("transactions"):
        return True
    batch = snapshot.commit_log.batch(snapshot.batch)
    batches = snapshot.lake.arrow(
        BATCHES, ["batch", "settings", "types", "columns"], [("batch", "<=", batch.batch)]
    )
    # Types and columns are only ever added, so the first batch shows whether any was.
    first = batches.filter(pc.field("batch") == 1).to_pylist()[0]
    return (
        bool(batch.config.restating)
        or any(first[name] != getattr(batch, name) for name in ("types", "columns"))
        or any(
            Settings.from_stored(text) != batch.config for text in batches["settings"].unique().to_pylist()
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
