"""Bronze to reference data: rates, merchants, customers and labels."""

from pyspark.sql import functions as F

from novapay_assets.lake import tables
from novapay_assets.lake.batches import Batch, Journal, Step
from novapay_assets.payments import fx, reference
from novapay_assets.steps.known import Known


def _fx_rates(journal: Journal, batch: Batch) -> None:
    if "fx" in batch.kinds:
        known = Known(journal, batch.batch)
        usable = known.records("fx").where(F.col("problem").isNull())
        journal.lake.put(
            tables.FX_RATES, batch.batch, fx.new_quotes(usable, known.before.facts(tables.FX_RATES))
        )


def _merchants(journal: Journal, batch: Batch) -> None:
    if "merchants" in batch.kinds:
        known = Known(journal, batch.batch)
        values = ["merchant_name", "category", "country"]
        changes = reference.news(
            known.usable("merchants"), known.before.facts(tables.MERCHANTS), ["merchant_id"], values
        )
        journal.lake.put(tables.MERCHANTS, batch.batch, changes)


def _labels(journal: Journal, batch: Batch) -> None:
    if "labels" in batch.kinds:
        labels = Known(journal, batch.batch).usable("labels")
        journal.lake.put(
            tables.LABELS,
            batch.batch,
            labels.withColumn("labelled_at", F.coalesce("labelled_at", "arrived_at")),
        )


def _customers(journal: Journal, batch: Batch) -> None:
    if "customers" not in batch.kinds:
        return
    lake, known = journal.lake, Known(journal, batch.batch)
    lake.put(tables.CUSTOMER_CHANGES, batch.batch, known.usable("customers"))
    named = known.brought(tables.CUSTOMER_CHANGES).select("customer_id")
    redrawn = known.customer_scd2(named)
    others = lake.read(tables.CUSTOMER_SCD2).join(named, "customer_id", "left_anti")
    lake.replace(tables.CUSTOMER_SCD2, others.unionByName(redrawn))


FX_RATES = Step("fx_rates", ("bronze",), _fx_rates)
MERCHANTS = Step("merchants", ("bronze",), _merchants)
LABELS = Step("labels", ("bronze",), _labels)
CUSTOMERS = Step("customer_scd2", ("bronze",), _customers)
