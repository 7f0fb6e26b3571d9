"""The quarantine, the closes and the files that stand, as they were known at a batch."""

import json

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.quarantine import events as quarantine
from novapay_assets.books.tables import DECISIONS, QUARANTINE_EVENTS
from novapay_assets.ingestion.landing import voids
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import of_batches
from novapay_assets.lake.tables import FILES

ACCEPTED_AS_REPORTED = "it is no longer reported"


def quarantine_at(snapshot: Snapshot) -> DataFrame:
    return quarantine.state(snapshot.upto(QUARANTINE_EVENTS))


def open_records_at(snapshot: Snapshot) -> DataFrame:
    """The last event of each record that is still held."""
    return quarantine.open_records(snapshot.upto(QUARANTINE_EVENTS))


def _applied(snapshot: Snapshot, action: str, column: str) -> list[Row]:
    applied = [("action", "=", action), ("applied", "=", True), ("batch", "<=", snapshot.batch)]
    return snapshot.lake.arrow(DECISIONS, [column, "batch"], applied).drop_null().to_pylist()


def not_accepted(snapshot: Snapshot, check: str, records: DataFrame) -> DataFrame:
    """Less those that were accepted as this check reports them. Accepting a held record is another matter."""
    if not snapshot.batches_with("decisions"):
        return records
    is_for_it = F.coalesce("check_name", F.lit(check)) == check
    accepts = snapshot.upto(DECISIONS).where((F.col("outcome") == ACCEPTED_AS_REPORTED) & is_for_it)
    return records.join(accepts.select("record_id"), "record_id", "left_anti")


def voided_among(events: DataFrame, entries: DataFrame) -> tuple[DataFrame, DataFrame]:
    """The events that voided a held record, and the entries that voided a booked one."""
    is_void = F.col("cause") == "void"
    return (
        events.where(is_void & ~F.col("status").isin("open", "released")),
        entries.where(is_void & (F.col("entry") == "reversal")),
    )


def closes_at(snapshot: Snapshot) -> dict[str, int]:
    """Each closed period, with the batch that closed it."""
    return {row["period"]: row["batch"] for row in _applied(snapshot, "close", "period")}


def unvoided_files_at(snapshot: Snapshot) -> list[Row]:
    """The ledger's rows of the transactions files whose records stand, oldest first."""
    voided = {row["file_id"] for row in _applied(snapshot, "void", "file_id")}
    if snapshot.retracted("transactions"):
        # The ledger itself voids the first part of an upload that turned out to repeat a file.
        taking = [("taken_back", ">", 0), ("batch", "<=", snapshot.batch)]
        voided |= set(pc.list_flatten(snapshot.lake.arrow(FILES, ["voids"], taking)["voids"]).to_pylist())
    ingested = [("kind", "=", "transactions"), ("status", "=", "ingested"), ("batch", "<=", snapshot.batch)]
    files = snapshot.lake.arrow(FILES, voids.COLUMNS, ingested)
    in_order = files.sort_by([("batch", "ascending"), ("path", "ascending")]).to_pylist()
    return [file for file in in_order if file["file_id"] not in voided]


def unfinished_pages(snapshot: Snapshot, after: int = 0) -> list[Row]:
    """The pages of later batches that say `has_more`, and that no last page has followed in their feed.

    Each has the `record_id` of its first record, by which it is accepted.
    """
    ingested = [
        ("kind", "=", "transactions"),
        ("status", "=", "ingested"),
        *of_batches(after, snapshot.batch),
    ]
    files = snapshot.lake.arrow(FILES, ["path", "feed", "file_id", "batch", "reading"], ingested)
    pages = files.filter(pc.match_substring(files["reading"], '"has_more":')).sort_by("batch").to_pylist()
    said = [(page, json.loads(page["reading"])["layout"].get("has_more")) for page in pages]
    ended_in = {page["feed"]: page["batch"] for page, has_more in said if has_more is False}
    waiting = [page for page, has_more in said if has_more and page["batch"] > ended_in.get(page["feed"], 0)]
    standing = {file["file_id"] for file in unvoided_files_at(snapshot)} if waiting else ()
    return [page | {"record_id": f"{page['file_id']}-1"} for page in waiting if page["file_id"] in standing]
