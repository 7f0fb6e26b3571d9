"""The quarantine, the closes and the files that stand, as they were known at a batch."""

from datetime import timedelta
from functools import reduce
from operator import or_

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries, quarantine
from novapay_assets.books.tables import DECISIONS, QUARANTINE_EVENTS
from novapay_assets.ingestion import voids
from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot, taking_file
from novapay_assets.lake.tables import FILES
from novapay_assets.reference.tables import FX_RATES

ACCEPTED_AS_REPORTED = "no check reports it any more"


def quarantine_at(snapshot: Snapshot) -> DataFrame:
    return quarantine.state(snapshot.upto(QUARANTINE_EVENTS))


def open_records_at(snapshot: Snapshot) -> DataFrame:
    """The last event of each record that is still held."""
    return quarantine.open_records(snapshot.upto(QUARANTINE_EVENTS))


def _applied(snapshot: Snapshot, action: str, column: str) -> list[Row]:
    applied = [("action", "=", action), ("applied", "=", True), ("batch", "<=", snapshot.batch)]
    return snapshot.lake.arrow(DECISIONS, [column, "batch"], applied).drop_null().to_pylist()


def not_accepted(snapshot: Snapshot, records: DataFrame) -> DataFrame:
    """Less those that were accepted as a check reports them. Accepting a held record is another matter."""
    if not snapshot.batches_with("decisions"):
        return records
    accepts = snapshot.upto(DECISIONS).where(F.col("outcome") == ACCEPTED_AS_REPORTED)
    return records.join(accepts.select("record_id"), "record_id", "left_anti")


def booked_at_cut_rates(snapshot: Snapshot, silver: DataFrame) -> DataFrame | None:
    """The standing entries that a quote converted which was taken back, with its file as `cause_id`."""
    if not (quotes := snapshot.cut_rows(FX_RATES)):
        return None
    cut = snapshot.taken_back("fx")
    quotes = quotes.select(
        "currency", "rate_date", F.col("rate").alias("applied_rate"), taking_file(cut).alias("cause_id")
    )
    in_effect = snapshot.upto(FX_RATES).select("currency", "rate_date", F.col("rate").alias("applied_rate"))
    key = ["currency", "rate_date", "applied_rate"]
    wrong = quotes.join(in_effect, key, "left_anti").groupBy(*key).agg(F.min("cause_id").alias("cause_id"))
    if not (days := [row["rate_date"] for row in collect(wrong.select("rate_date").distinct())]):
        return None
    # Naming the days lets the engine skip the rest of the books. No rate is carried for a month.
    near = reduce(or_, (F.col("business_date").between(day, day + timedelta(31)) for day in days))
    candidates = silver.where(near).drop("cause_id")
    settled = wrong.toDF("settled_currency", "settled_rate_date", "settled_rate", "cause_id")
    by_own = wrong.join(candidates, key, "inner")
    by_settled = settled.join(candidates.join(wrong, key, "left_anti"), settled.columns[:3], "inner")
    # The currency and the day are those of the quote, whichever of the entry's it is.
    named = by_settled.withColumns(
        {"currency": F.col("settled_currency"), "rate_date": F.col("settled_rate_date")}
    )
    return entries.standing(by_own.unionByName(named))


def closes_at(snapshot: Snapshot) -> dict[str, int]:
    """Each closed period, with the batch that closed it."""
    return {row["period"]: row["batch"] for row in _applied(snapshot, "close", "period")}


def unvoided_files_at(snapshot: Snapshot) -> list[Row]:
    """The ledger's rows of the transactions files whose records stand, oldest first."""
    voided = {row["file_id"] for row in _applied(snapshot, "void", "file_id")}
    if snapshot.taken_back("transactions"):
        # The ledger itself voids the first part of an upload that turned out to repeat a file.
        taking = [("taken_back", ">", 0), ("batch", "<=", snapshot.batch)]
        voided |= set(pc.list_flatten(snapshot.lake.arrow(FILES, ["voids"], taking)["voids"]).to_pylist())
    ingested = [("kind", "=", "transactions"), ("status", "=", "ingested"), ("batch", "<=", snapshot.batch)]
    files = snapshot.lake.arrow(FILES, voids.COLUMNS, ingested)
    in_order = files.sort_by([("batch", "ascending"), ("path", "ascending")]).to_pylist()
    return [file for file in in_order if file["file_id"] not in voided]
