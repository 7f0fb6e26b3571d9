"""What a pass added to each asset, for whoever watches it: figures that plot over time, and a preview."""

from collections.abc import Callable
from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.checks.quarantine import exit_rate
from novapay_assets.books.tables import QUARANTINE_EVENTS, SILVER
from novapay_assets.books.views import open_records_at
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.frames import collect, one
from novapay_assets.lake.schema import Table
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import of_batches
from novapay_assets.lake.tables import COMMITS, FILES
from novapay_assets.reference.tables import CUSTOMER_CHANGES, FX_RATES, LABELS, MERCHANTS
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets.settings import Kind

# Only what JSON can hold, so that a job on Databricks reports the same.
Figures = dict[str, int | float | str | list[dict[str, str]]]
_PREVIEW_ROWS = 5


def _text(value: object) -> str:
    text = ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return text[:80]


def _preview(rows: DataFrame, *columns: str) -> Figures:
    first = collect(rows.select(*columns).limit(_PREVIEW_ROWS))
    return (
        {"preview": [{name: _text(value) for name, value in row.items()} for row in first]} if first else {}
    )


def _counts(rows: DataFrame, **conditions: Column) -> Figures:
    found = one(rows.agg(*(F.count_if(holds).alias(name) for name, holds in conditions.items())))
    return {name: count or 0 for name, count in found.items()}


def _bronze(snapshot: Snapshot, after: int) -> Figures:
    files = snapshot.lake.arrow(FILES, ["path", "status", "records"], of_batches(after, snapshot.batch))
    statuses = files["status"].to_pylist()
    first = files.sort_by("path").slice(0, _PREVIEW_ROWS).to_pylist()
    return {
        **{f"files_{status}": statuses.count(status) for status in ("ingested", "duplicate", "refused")},
        "records": sum(files["records"].to_pylist()),
        "preview": [{name: _text(value) for name, value in file.items()} for file in first],
    }


def _reference(kind: Kind, table: Table, *shown: str) -> Callable[[Snapshot, int], Figures]:
    def added(snapshot: Snapshot, after: int) -> Figures:
        if kind not in snapshot.commit_log.kinds(after, snapshot.batch):
            return {"new_rows": 0}
        rows = snapshot.upto(table, after)
        return {"new_rows": rows.count()} | _preview(rows, *shown)

    return added


def _silver(snapshot: Snapshot, after: int) -> Figures:
    entries = snapshot.upto(SILVER, after)
    shown = ("transaction_id", "business_date", "amount", "currency", "amount_eur", "entry")
    return {"entries": entries.count()} | _preview(entries, *shown)


def _quarantine(snapshot: Snapshot, after: int) -> Figures:
    events, is_open = snapshot.upto(QUARANTINE_EVENTS, after), F.col("status") == "open"
    enters = F.col("entered_batch") == F.col("batch")
    backlog = open_records_at(snapshot).count()
    return {
        **_counts(events, held=enters & is_open, closed_at_once=enters & ~is_open, left=~enters & ~is_open),
        "backlog": backlog,
        "exit_rate": exit_rate(snapshot, backlog),
        **_preview(events, "transaction.transaction_id", "rules_violated", "status", "_file", "_line"),
    }


def _ends(commit_log: CommitLog, batch: int) -> dict[str, datetime]:
    commits = commit_log.lake.arrow(COMMITS, filters=[("batch", "=", batch)]).to_pylist()
    return {commit["step"]: commit["finished_at"] for commit in commits}


def published(commit_log: CommitLog, batch: int) -> Figures:
    ended = _ends(commit_log, batch)
    if not {"risk_scores", "bigquery_marts"} <= set(ended):
        return {"batch": batch}
    delay = ended["bigquery_marts"] - ended["risk_scores"]
    return {"batch": batch, "score_to_publication_s": round(delay.total_seconds(), 2)}


def _latency(snapshot: Snapshot, after: int) -> Figures:
    """Of the transactions file that waited longest."""
    lake = snapshot.lake
    ingested = [
        *of_batches(after, snapshot.batch),
        ("kind", "=", "transactions"),
        ("status", "=", "ingested"),
    ]
    files = lake.arrow(FILES, ["arrived_at", "batch"], ingested).sort_by("arrived_at").slice(0, 1)
    if not files:
        return {}
    (file,) = files.to_pylist()
    ended = _ends(snapshot.commit_log, file["batch"])
    stages = {
        "arrival_to_bronze_s": ended["bronze"] - file["arrived_at"],
        "bronze_to_score_s": ended["risk_scores"] - ended["bronze"],
        "arrival_to_score_s": ended["risk_scores"] - file["arrived_at"],
    }
    return {name: round(span.total_seconds(), 2) for name, span in stages.items()}


def _risk_scores(snapshot: Snapshot, after: int) -> Figures:
    scores, level = snapshot.upto(RISK_SCORES, after), F.col("level")
    riskiest = scores.where(level != "low").orderBy(F.desc("score"), "position")
    return {
        **_counts(scores, scored=level.isNotNull(), alerts=level == "alert", reviews=level == "review"),
        **_latency(snapshot, after),
        **_preview(riskiest, "transaction_id", "customer_id", "score", "level", "reasons"),
    }


_ADDED = {
    "bronze": _bronze,
    "fx_rates": _reference("fx", FX_RATES, "currency", "rate_date", "rate", "per_eur"),
    "merchants": _reference("merchants", MERCHANTS, "merchant_id", "merchant_name", "category"),
    "customer_scd2": _reference("customers", CUSTOMER_CHANGES, "customer_id", "effective_at", "deleted"),
    "labels": _reference("labels", LABELS, "transaction_id", "is_fraud", "labelled_at"),
    "silver": _silver,
    "quarantine": _quarantine,
    "risk_scores": _risk_scores,
}


def figures(commit_log: CommitLog, asset: str, after: int, upto: int) -> Figures:
    added = _ADDED[asset](Snapshot(commit_log, upto), after) if upto > after else {}
    return {"batch": upto, "batches": upto - after, **added}
