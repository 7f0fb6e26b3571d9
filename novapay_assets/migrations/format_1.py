"""What the rows of format 1, which release 0.1.0 wrote, lack of today's tables."""

import json
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import defaults
from novapay_assets.books.audit import reconciliation
from novapay_assets.books.tables import ID_ALIASES, QUARANTINE_EVENTS, SILVER
from novapay_assets.folders import KINDS
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.ingestion.values.texts import WRAPPED
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.catalog import Contents
from novapay_assets.lake.delta.logs import create_table
from novapay_assets.lake.delta.replacing import Among
from novapay_assets.lake.engine.frames import look_up, one, spark_type
from novapay_assets.lake.schema import EUROS, TEXT_MAP, TEXTS, TOTAL, Table
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import BATCHES, FILES
from novapay_assets.reference import customers
from novapay_assets.reference.tables import LABELS
from novapay_assets.reference.views import customers_at
from novapay_assets.risk import scoring
from novapay_assets.risk.tables import FRAUD_SCORES, RISK_SCORES

# Each of these steps has a table of its name.
_STEPS = ["bronze", "fx_rates", "merchants", "customer_scd2", "labels", "silver", "risk_scores"]
_OTHER_TABLES = [
    "batches",
    "commits",
    "files",
    "customer_changes",
    "quarantine_events",
    "quarantine",
    "decisions",
]
# Its `format.json` holds only the number.
CONTENTS = Contents([*_STEPS, *_OTHER_TABLES], dict.fromkeys([*_STEPS, "reconciliation"], 0))

_RULES = """
R01_UNKNOWN_CURRENCY R02_AMOUNT_MISSING R03_AMOUNT_NEGATIVE R04_UNKNOWN_MERCHANT R05_FUTURE_TIMESTAMP
"""
_COLUMNS = """
transaction_id amount currency transaction_date customer_id merchant_id merchant_name type status country
channel original_transaction_id
"""
_FEATURES = """
amount_eur currency country channel type status merchant local_hour customer_known customer_country
customer_segment customer_risk_level customer_kyc_status customer_hours_since_change customer_count_1h
customer_count_24h customer_count_30d customer_mean_30d amount_to_mean customer_large_count_24h
customer_large_count_7d customer_small_count_1h customer_declines_1h customer_merchants_24h
customer_countries_24h new_merchant new_country customer_minutes_since_last customer_frauds_7d
customer_frauds_30d merchant_frauds_7d merchant_frauds_30d merchant_labelled_30d merchant_fraud_run
merchant_fraud_run_days merchant_fraud_run_ordinary
"""
# What its batches ran under, and did not store.
_BATCH: dict[str, Any] = {
    "rules": _RULES.split(),
    "types": ["payment", "refund"],
    "columns": _COLUMNS.split(),
    "features": _FEATURES.split(),
    "reader_since": 1,
    "format": 1,
    "caseless": [],
}
# It stored only the settings that differed from these defaults.
_FILE_SETTINGS = {"amount_unit": "major", "negative_is_refund": False, "ids_look_like_cards": False}
_FX = {"policy": "same_day", "calendar": "TARGET", "closed_days": []}
_QUARANTINE = {"warn_after_hours": 24, "fail_after_hours": 72, "warn_above_records": 1000}


def _spelled_out(settings: str) -> str:
    kept = json.loads(settings)
    folders = {kind: _FILE_SETTINGS | kept.get("folders", {}).get(kind, {}) for kind in KINDS}
    shared = folders["transactions"] | {"on_conflict": "hold"}
    sections = {
        "folders": folders,
        "feeds": {name: shared | own for name, own in kept.get("feeds", {}).items()},
        "fx": _FX | kept.get("fx", {}),
        "quarantine": _QUARANTINE | kept.get("quarantine", {}),
    }
    return json.dumps({"timezone": "Europe/Paris", "currencies": None} | kept | sections)


def fill_batches(lake: Lake) -> int:
    """Gives the last batch of format 1, or 0 if there is none."""
    rows = lake.arrow(BATCHES).to_pylist()
    earlier = [row for row in rows if row["format"] in (None, 1)]
    for row in earlier:
        row |= _BATCH | {"settings": _spelled_out(row["settings"])}
    if earlier:
        lake.replace(BATCHES, rows)
    return max((row["batch"] for row in earlier), default=0)


def _rewrite(lake: Lake, table: Table, upto: int, change: Callable[[DataFrame], DataFrame]) -> None:
    """A part of the batches at a time, so that memory does not grow with the lake."""
    edges = [1, *(start for start in reconciliation.part_starts(lake) if start <= upto), upto + 1]
    for first, end in pairwise(edges):
        with lake.scratch():
            rows = lake.read(table).where(F.col("batch").between(first, end - 1))
            lake.replace(table, change(rows), replaced=Among("batch", range(first, end)))


def _with_sizes(files: DataFrame) -> DataFrame:
    """It kept a file's size only in the stamp of a local file."""
    stamp = F.col("stamp")
    in_stamp = F.substring_index(F.when(stamp.contains(":"), stamp), ":", 1).cast("long")
    return files.withColumn("size", F.coalesce("size", in_stamp))


def _with_effects(entries: DataFrame) -> DataFrame:
    """Each entry is a payment or a refund with no fee, settled in its own currency."""
    amount, nothing = F.col("amount"), F.lit(0).cast(spark_type(EUROS))
    change = (
        F.when(F.col("status") == "declined", 0).when(F.col("type") == "payment", amount).otherwise(-amount)
    )
    return entries.withColumns(
        defaults.usual(F.col)
        | {
            "settled_rate": F.col("applied_rate"),
            "settled_rate_date": F.col("rate_date"),
            "fee_eur": nothing,
            "fx_difference_eur": nothing,
            "balance_change": change.cast(spark_type(TOTAL)),
            "counts_in": F.lit("both"),
        }
    )


def _with_fields(then: Snapshot, scores: DataFrame) -> DataFrame:
    """Its scores kept no amount, no provider's fields and no customer's attributes."""
    span = one(scores.agg(F.min("position").alias("first"), F.max("position").alias("last")))
    records = then.upto(BRONZE).where(F.col("position").between(span["first"] or 0, span["last"] or 0))
    sent = records.select("position", "transaction.extra", "transaction.amount").join(
        scores.select("position"), "position", "left_semi"
    )
    amended = then.upto(QUARANTINE_EVENTS).where("amended")
    fixes = amended.select("position", "batch", F.col("transaction.amount").alias("fixed_amount"))
    versions = customers_at(then, scores.select("customer_id")).select(
        F.col("customer_id").alias("whose"),
        "valid_from",
        "valid_to",
        F.col("attributes").alias("customer_attributes"),
    )
    rows = look_up(
        scores.drop("amount", "extra", "customer_attributes"), scoring.with_plain_names(sent), "position"
    )
    holds = (F.col("customer_id") == F.col("whose")) & customers.holds_at(F.col("as_at"))
    return versions.join(look_up(rows, fixes, ["position", "batch"]), holds, "right").withColumns(
        {
            "amount": F.coalesce("fixed_amount", "amount"),
            "currency": F.col("inputs.currency"),
            "type": F.col("inputs.type"),
            "shadow_reasons": F.array().cast(spark_type(TEXTS)),
            "declared_inputs": F.create_map().cast(spark_type(TEXT_MAP)),
        }
    )


def _copy_fraud_scores(scored: Snapshot) -> None:
    """Each is copied in the first batch after its own that knows of its fraud."""
    labelled = (
        scored.upto(LABELS).where("is_fraud").groupBy("transaction_id").agg(F.min("batch").alias("since"))
    )
    rows = labelled.join(scored.before.upto(RISK_SCORES), "transaction_id", "inner").withColumn(
        "scored_in", F.col("batch")
    )
    scored.lake.replace(FRAUD_SCORES, rows.withColumn("batch", F.greatest(F.col("scored_in") + 1, "since")))


def _alias_wrapped_ids(then: Snapshot) -> None:
    """It booked the id ="007" as it stood, where today's reader gives 007."""
    lake, booked_as = then.lake, F.col("transaction_id")
    wrapped = then.upto(SILVER).select("feed", booked_as).where(booked_as.rlike(WRAPPED)).distinct()
    if not wrapped.isEmpty():
        create_table(lake.location(ID_ALIASES), ID_ALIASES)
        lake.set_contents(replace(lake.contents, tables=[*lake.tables, ID_ALIASES.name]))
        plain = F.regexp_replace(booked_as, WRAPPED, "$1")
        lake.replace(ID_ALIASES, wrapped.withColumns({"booked_as": booked_as, "transaction_id": plain}))


def migrate(commit_log: CommitLog, last_batch: int) -> None:
    """`last_batch` is the last of format 1."""
    lake = commit_log.lake
    if not (upto := min(last_batch, commit_log.cursor("bronze"))):
        return
    then = Snapshot(commit_log, upto)
    _rewrite(lake, FILES, upto, _with_sizes)
    _rewrite(lake, SILVER, upto, _with_effects)
    _rewrite(lake, RISK_SCORES, upto, lambda scores: _with_fields(then, scores))
    _alias_wrapped_ids(then)
    if 0 < (scored := commit_log.cursor("risk_scores")) <= upto:
        _copy_fraud_scores(Snapshot(commit_log, scored))
    # Nothing says which of its writes reached the disk, so the next pass reconciles them all.
    lake.keep_state("audit", {"passed": False})
