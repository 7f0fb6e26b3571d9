"""Bronze to reference data: rates, merchants, customers, labels and lists."""

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.stored import statements, usable_values
from novapay_assets.lake.batches import Batch, CommitLog, Step
from novapay_assets.lake.engine.frames import with_arrow_columns
from novapay_assets.lake.schema import Table
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import fx, plausibility, stored_customers, versions
from novapay_assets.reference.tables import (
    CUSTOMER_CHANGES,
    CUSTOMER_SCD2,
    DOUBTED_QUOTES,
    FX_RATES,
    LABELS,
    LISTS,
    MERCHANTS,
)
from novapay_assets.reference.views import doubted_quote_rows, doubted_quotes_at


def _known(snapshot: Snapshot, table: Table) -> DataFrame:
    """The rows from before the batch, less those that it takes back."""
    return snapshot.upto(table).where(F.col("batch") < snapshot.batch)


def _doubted_again(snapshot: Snapshot) -> DataFrame:
    """The quotes that were doubted before the batch, each with whether it accepts them."""
    decisions = usable_values(snapshot, "decisions").where(F.col("action") == "accept")
    accepts = decisions.select("record_id", F.lit(True).alias("is_accepted")).distinct()
    doubted = snapshot.without_retracted(doubted_quotes_at(snapshot.before), "fx").select(plausibility.STATED)
    return doubted.join(accepts, "record_id", "left")


def write_fx_rates(commit_log: CommitLog, batch: Batch) -> None:
    if not {"fx", "decisions"}.intersection(batch.kinds):
        return
    lake, snapshot = commit_log.lake, Snapshot(commit_log, batch.batch)
    has_doubts = bool(doubted_quote_rows(snapshot.before))
    if "fx" not in batch.kinds and not has_doubts:
        return
    stated, known = fx.quotes_in(statements(snapshot, "fx")), _known(snapshot, FX_RATES)
    stated = stated.withColumn("is_accepted", F.lit(False))
    # An accepted or a corrected quote can make those of the following days plausible.
    stated = stated.unionByName(_doubted_again(snapshot)) if has_doubts else stated
    judged = lake.compute_once(plausibility.judge(lake.compute_once(stated), known))
    lake.put(FX_RATES, batch.batch, judged.where("in_effect"))
    lake.put(DOUBTED_QUOTES, batch.batch, judged.where(~F.col("in_effect")))


def write_merchants(commit_log: CommitLog, batch: Batch) -> None:
    if "merchants" in batch.kinds:
        snapshot = Snapshot(commit_log, batch.batch)
        stated = statements(snapshot, "merchants").select("merchant.*", "position")
        values = ["merchant_name", "category", "country"]
        changes = versions.news(stated, _known(snapshot, MERCHANTS), ["merchant_id"], values)
        commit_log.lake.put(MERCHANTS, batch.batch, changes)


def write_labels(commit_log: CommitLog, batch: Batch) -> None:
    if "labels" in batch.kinds:
        labels = usable_values(Snapshot(commit_log, batch.batch), "labels")
        commit_log.lake.put(
            LABELS,
            batch.batch,
            labels.withColumn("labelled_at", F.coalesce("labelled_at", "arrived_at")),
        )


def write_lists(commit_log: CommitLog, batch: Batch) -> None:
    if "lists" in batch.kinds:
        snapshot = Snapshot(commit_log, batch.batch)
        stated = statements(snapshot, "lists").select("list_entry.*", "position")
        # Arrow lowers the case here, as it does of the value that is sought. The engines' way differs.
        key = ["list", "value"]
        entries = with_arrow_columns(
            stated.withColumnsRenamed({name: f"stated_{name}" for name in key}),
            [LISTS.schema.field(name) for name in key],
            lambda rows: [pc.utf8_lower(rows[f"stated_{name}"]) for name in key],
        ).withColumn("removed", F.coalesce("removed", F.lit(False)))
        changes = versions.news(
            snapshot.lake.compute_once(entries), _known(snapshot, LISTS), key, ["expires_at", "removed"]
        )
        commit_log.lake.put(LISTS, batch.batch, changes)


def write_customers(commit_log: CommitLog, batch: Batch) -> None:
    if "customers" not in batch.kinds:
        return
    lake, snapshot = commit_log.lake, Snapshot(commit_log, batch.batch)
    lake.put(CUSTOMER_CHANGES, batch.batch, usable_values(snapshot, "customers"))
    named = snapshot.in_batch(CUSTOMER_CHANGES).select("customer_id")
    if cut := snapshot.retracted_rows(CUSTOMER_CHANGES, after=batch.batch - 1):
        named = named.unionByName(cut.select("customer_id"))
    stored_customers.redraw(snapshot, named.distinct())


FX_RATES_STEP = Step("fx_rates", (FX_RATES, DOUBTED_QUOTES), write_fx_rates)
MERCHANTS_STEP = Step("merchants", (MERCHANTS,), write_merchants)
LABELS_STEP = Step("labels", (LABELS,), write_labels)
LISTS_STEP = Step("lists", (LISTS,), write_lists)
CUSTOMERS_STEP = Step("customer_scd2", (CUSTOMER_CHANGES, CUSTOMER_SCD2), write_customers)

STEPS = (FX_RATES_STEP, MERCHANTS_STEP, LABELS_STEP, LISTS_STEP, CUSTOMERS_STEP)
