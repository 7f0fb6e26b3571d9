"""Bronze to reference data: rates, merchants, customers and labels."""

from pyspark.sql import functions as F

from novapay_assets.ingestion.stored import records_of, usable_values
from novapay_assets.lake.batches import Batch, CommitLog, Step
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import fx, versions
from novapay_assets.reference.tables import CUSTOMER_CHANGES, CUSTOMER_SCD2, FX_RATES, LABELS, MERCHANTS
from novapay_assets.reference.views import customers_at


def _fx_rates(commit_log: CommitLog, batch: Batch) -> None:
    if "fx" in batch.kinds:
        snapshot = Snapshot(commit_log, batch.batch)
        usable = records_of(snapshot, "fx").where(F.col("problem").isNull())
        commit_log.lake.put(FX_RATES, batch.batch, fx.new_quotes(usable, snapshot.before.upto(FX_RATES)))


def _merchants(commit_log: CommitLog, batch: Batch) -> None:
    if "merchants" in batch.kinds:
        snapshot = Snapshot(commit_log, batch.batch)
        values = ["merchant_name", "category", "country"]
        changes = versions.news(
            usable_values(snapshot, "merchants"), snapshot.before.upto(MERCHANTS), ["merchant_id"], values
        )
        commit_log.lake.put(MERCHANTS, batch.batch, changes)


def _labels(commit_log: CommitLog, batch: Batch) -> None:
    if "labels" in batch.kinds:
        labels = usable_values(Snapshot(commit_log, batch.batch), "labels")
        commit_log.lake.put(
            LABELS,
            batch.batch,
            labels.withColumn("labelled_at", F.coalesce("labelled_at", "arrived_at")),
        )


def _customers(commit_log: CommitLog, batch: Batch) -> None:
    if "customers" not in batch.kinds:
        return
    lake, snapshot = commit_log.lake, Snapshot(commit_log, batch.batch)
    lake.put(CUSTOMER_CHANGES, batch.batch, usable_values(snapshot, "customers"))
    named = snapshot.in_batch(CUSTOMER_CHANGES).select("customer_id")
    redrawn = customers_at(snapshot, named)
    others = lake.read(CUSTOMER_SCD2).join(named, "customer_id", "left_anti")
    lake.replace(CUSTOMER_SCD2, others.unionByName(redrawn))


STEPS = (
    Step("fx_rates", (FX_RATES,), _fx_rates),
    Step("merchants", (MERCHANTS,), _merchants),
    Step("labels", (LABELS,), _labels),
    Step("customer_scd2", (CUSTOMER_CHANGES, CUSTOMER_SCD2), _customers),
)
