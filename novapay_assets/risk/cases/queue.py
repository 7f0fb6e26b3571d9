"""Keeps the queue: the flagged transactions that have been neither judged nor voided.

The queue is a cached aggregate. A pass stores it, and a reader recomputes only the days that later batches
can have changed.
"""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import DECISIONS, QUARANTINE_EVENTS, SILVER
from novapay_assets.books.views import voided_among
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.cached_aggregates import CachedAggregate
from novapay_assets.lake.engine.frames import aggregated, look_up
from novapay_assets.lake.reading import of_batches
from novapay_assets.lake.schema import EUROS, TEXT
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import fx, money
from novapay_assets.reference.tables import FX_RATES, MERCHANTS
from novapay_assets.reference.views import merchants_at
from novapay_assets.risk import stored
from novapay_assets.risk.cases.flagged import flagged_scores, near_days, touched_days, with_cases_on
from novapay_assets.risk.labels.views import about, has_labels, known_labels
from novapay_assets.risk.tables import FEATURES, FOR_THE_QUEUE, RISK_SCORES

_KEPT = ("position", "batch", *ID, "customer_id", "merchant", "as_at", "status", "level", "score", "reasons")
_CACHE_KEYS = ("business_date", "merchant_id")
_MONEY = (*FOR_THE_QUEUE, "amount_eur")
# The decisions that can close an alert or reopen one.
_QUEUE_ACTIONS = ["void", "fix", "accept"]
_OPEN = CachedAggregate(
    "open-alerts",
    pa.schema(
        [
            ("case_id", TEXT),
            *map(RISK_SCORES.schema.field, (*_KEPT, *_CACHE_KEYS)),
            *map(FEATURES.field, _MONEY),
        ]
    ),
)


def flagged(snapshot: Snapshot, days: list[date] | None = None) -> DataFrame:
    """Returns each score at level alert or review with its `case_id`, for these days or else for all."""
    plain = ("record_id", "transaction_date", *_CACHE_KEYS, *_MONEY)
    return with_cases_on(flagged_scores(snapshot).select(*_KEPT, *plain), days)


def voided(snapshot: Snapshot) -> DataFrame | None:
    """Returns the `position` of each voided record, or None if there can be none."""
    if not stored.may_have_voids(snapshot):
        return None
    held, booked = voided_among(snapshot.upto(QUARANTINE_EVENTS), snapshot.upto(SILVER))
    return booked.select("position").join(held.select("position"), "position", "full")


def with_merchant_names(snapshot: Snapshot, scores: DataFrame) -> DataFrame:
    """Replaces `merchant` with the merchant's name, where landing/merchants has one."""
    if not snapshot.batches_with("merchants"):
        return scores
    named = look_up(scores, merchants_at(snapshot).select("merchant_id", "merchant_name"), "merchant_id")
    return named.withColumn("merchant", F.coalesce("merchant_name", "merchant")).drop("merchant_name")


def _repriced(snapshot: Snapshot, rows: pa.Table) -> pa.Table:
    """Fills in `amount_eur` for rows that were scored without a rate, from the rates that are known now.

    Unlike a score, the queue may use the rate of the transaction's own day.
    """
    is_unpriced = rows["amount_eur"].is_null().combine_chunks()
    if not (is_unpriced.true_count and snapshot.batches_with("fx")):
        return rows
    unpriced = rows.select(["amount", "currency", "business_date"]).filter(is_unpriced)
    to_price = snapshot.lake.frame(unpriced.append_column("row_index", pa.array(np.arange(len(unpriced)))))
    to_price = to_price.withColumn("business_date", F.date_add("business_date", 1))
    priced = money.with_amount_eur(
        fx.with_rate(to_price, fx.last_known_rates(to_price, snapshot.upto(FX_RATES)))
    )
    found = priced.select("row_index", "amount_eur").toArrow().sort_by("row_index")["amount_eur"].cast(EUROS)
    euros = pc.replace_with_mask(rows["amount_eur"].combine_chunks(), is_unpriced, found.combine_chunks())
    return rows.set_column(rows.column_names.index("amount_eur"), rows.field("amount_eur"), euros)


def _compute(snapshot: Snapshot, days: list[date] | None) -> pa.Table:
    """Computes the open alerts of these days from the tables. None means all days."""
    rows = flagged(snapshot, days)
    if stored.has_replacements(snapshot):
        rows = stored.active(snapshot, rows)
    if voids := voided(snapshot):
        rows = rows.join(voids, "position", "left_anti")
    if has_labels(snapshot):
        alerts = near_days(flagged_scores(snapshot), days)
        judged = known_labels(snapshot, about(alerts)).where(F.col("withdrawn_at").isNull())
        rows = rows.join(judged.select(*ID).distinct(), ID, "left_anti")
    found = with_merchant_names(snapshot, rows).select(_OPEN.schema.names).toArrow().cast(_OPEN.schema)
    return _deduplicate(found)


def _deduplicate(rows: pa.Table) -> pa.Table:
    """Keeps each transaction's row with the largest amount, since a resend is the same transaction."""
    rows = rows.sort_by([("amount_eur", "descending"), ("score", "descending"), ("position", "ascending")])
    numbered = rows.select(ID).append_column("row_index", pa.array(np.arange(len(rows))))
    return rows.take(aggregated(numbered, ID, ("row_index", "min"))["row_index"])


def _changed_days(snapshot: Snapshot, cached: pa.Table, after: int) -> list[date] | None:
    """Returns the days whose open alerts the batches after `after` can have changed, or None for all days."""
    if after == snapshot.batch:
        return []
    lake, since = snapshot.lake, of_batches(after, snapshot.batch)
    if not after:
        return None if snapshot.has_rows(RISK_SCORES, ("level", "!=", "low")) else []
    folders = snapshot.commit_log.kinds(after, snapshot.batch)
    if (
        (
            "decisions" in folders
            and snapshot.has_rows(DECISIONS, ("action", "in", _QUEUE_ACTIONS), after=after)
        )
        or any(snapshot.retracted(kind, after) for kind in ("transactions", "merchants"))
        or snapshot.has_rows(RISK_SCORES, ("role", "=", "update"), after=after)
        # New settings can give a held record another id.
        or snapshot.has_rows(QUARANTINE_EVENTS, ("amended", "=", True), after=after)
    ):
        return None
    days = touched_days(snapshot, after)
    if "merchants" in folders:
        renamed = lake.arrow(MERCHANTS, ["merchant_id"], since)["merchant_id"].combine_chunks()
        days += cached.filter(pc.field("merchant_id").isin(renamed))["business_date"].unique().to_pylist()
    return days


def _replace_days(cached: pa.Table, days: list[date], found: pa.Table) -> pa.Table:
    """Replaces the cached rows of these days with `found`.

    A resend may be dated on another day than its original, so rows with the same id are deduplicated again.
    """
    is_other_day = ~pc.field("business_date").isin(days)
    has_same_id = pc.field("transaction_id").isin(found["transaction_id"].combine_chunks())
    deduplicated = _deduplicate(pa.concat_tables([cached.filter(is_other_day & has_same_id), found]))
    return pa.concat_tables([cached.filter(is_other_day & ~has_same_id), deduplicated])


def open_alerts(snapshot: Snapshot, *, remember: bool = False) -> pa.Table:
    """Returns a row for each open transaction, in order of time. `remember` caches the result."""
    rows, batch = _OPEN.recall(snapshot)
    if (days := _changed_days(snapshot, rows, batch)) != []:
        found = _compute(snapshot, days)
        rows = _replace_days(rows, days, found) if days else found
        rows = rows.sort_by([("as_at", "ascending"), ("position", "ascending")])
    if remember and batch < snapshot.batch:
        _OPEN.keep(snapshot, rows)
    # Amounts at later rates are not cached, because a rate may be corrected.
    return _repriced(snapshot, rows)
