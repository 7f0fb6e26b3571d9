"""The open cases: what was flagged, and has been neither judged nor voided."""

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
from novapay_assets.lake.schema import EUROS, TEXT
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import of_batches
from novapay_assets.reference import fx, money
from novapay_assets.reference.tables import FX_RATES, MERCHANTS
from novapay_assets.reference.views import merchants_at
from novapay_assets.risk import stored
from novapay_assets.risk.cases.flagged import flagged_scores, near_days, touched_days, with_cases_on
from novapay_assets.risk.labels.views import about, has_labels, known_labels
from novapay_assets.risk.tables import FEATURES, FOR_THE_QUEUE, RISK_SCORES

_KEPT = ("position", "batch", *ID, "customer_id", "merchant", "as_at", "status", "level", "score", "reasons")
_PLACE = ("business_date", "merchant_id")
_MONEY = (*FOR_THE_QUEUE, "amount_eur")
# The decisions that can close an alert, or open one again.
_MOVING = ["void", "fix", "accept"]
_OPEN = CachedAggregate(
    "open-alerts",
    pa.schema(
        [
            ("case_id", TEXT),
            *map(RISK_SCORES.schema.field, (*_KEPT, *_PLACE)),
            *map(FEATURES.field, _MONEY),
        ]
    ),
)


def flagged(snapshot: Snapshot, days: list[date] | None = None) -> DataFrame:
    """Each score at level alert or review, with its `case_id`: of these days, or else of all."""
    plain = ("record_id", "transaction_date", *_PLACE, *_MONEY)
    return with_cases_on(flagged_scores(snapshot).select(*_KEPT, *plain), days)


def voided(snapshot: Snapshot) -> DataFrame | None:
    """The `position` of each record that was voided. None if there can be none."""
    if not (snapshot.batches_with("decisions") or snapshot.retracted("transactions")):
        return None
    held, booked = voided_among(snapshot.upto(QUARANTINE_EVENTS), snapshot.upto(SILVER))
    return booked.select("position").join(held.select("position"), "position", "full")


def with_merchant_names(snapshot: Snapshot, scores: DataFrame) -> DataFrame:
    if not snapshot.batches_with("merchants"):
        return scores
    named = look_up(scores, merchants_at(snapshot).select("merchant_id", "merchant_name"), "merchant_id")
    return named.withColumn("merchant", F.coalesce("merchant_name", "merchant")).drop("merchant_name")


def _repriced(snapshot: Snapshot, rows: pa.Table) -> pa.Table:
    """One that was scored with no rate takes the rate that has come since, of its own day too."""
    is_unpriced = rows["amount_eur"].is_null().combine_chunks()
    if not (is_unpriced.true_count and snapshot.batches_with("fx")):
        return rows
    unpriced = rows.select(["amount", "currency", "business_date"]).filter(is_unpriced)
    asking = snapshot.lake.frame(unpriced.append_column("place", pa.array(np.arange(len(unpriced)))))
    asking = asking.withColumn("business_date", F.date_add("business_date", 1))
    priced = money.with_amount_eur(fx.with_rate(asking, fx.last_known_rates(asking, snapshot.upto(FX_RATES))))
    found = priced.select("place", "amount_eur").toArrow().sort_by("place")["amount_eur"].cast(EUROS)
    euros = pc.replace_with_mask(rows["amount_eur"].combine_chunks(), is_unpriced, found.combine_chunks())
    return rows.set_column(rows.column_names.index("amount_eur"), rows.field("amount_eur"), euros)


def _find(snapshot: Snapshot, days: list[date] | None) -> pa.Table:
    rows = flagged(snapshot, days)
    if stored.may_have_updates(snapshot):
        rows = stored.standing(snapshot, rows)
    if gone := voided(snapshot):
        rows = rows.join(gone, "position", "left_anti")
    if has_labels(snapshot):
        alerts = near_days(flagged_scores(snapshot), days)
        judged = known_labels(snapshot, about(alerts)).where(F.col("withdrawn_at").isNull())
        rows = rows.join(judged.select(*ID).distinct(), ID, "left_anti")
    found = with_merchant_names(snapshot, rows).select(_OPEN.schema.names).toArrow().cast(_OPEN.schema)
    return _each_once(found)


def _each_once(rows: pa.Table) -> pa.Table:
    """A resend is the same transaction, so it counts once, for the most that it may be."""
    rows = rows.sort_by([("amount_eur", "descending"), ("score", "descending"), ("position", "ascending")])
    numbered = rows.select(ID).append_column("place", pa.array(np.arange(len(rows))))
    return rows.take(aggregated(numbered, ID, ("place", "min"))["place"])


def _changed_days(snapshot: Snapshot, known: pa.Table, after: int) -> list[date] | None:
    """The days whose open alerts the batches after that one can have changed. None if any can have."""
    if after == snapshot.batch:
        return []
    lake, since = snapshot.lake, of_batches(after, snapshot.batch)
    if not after:
        return None if lake.arrow(RISK_SCORES, ["batch"], [*since, ("level", "!=", "low")]) else []
    folders = snapshot.commit_log.kinds(after, snapshot.batch)
    if (
        ("decisions" in folders and lake.arrow(DECISIONS, ["batch"], [*since, ("action", "in", _MOVING)]))
        or any(snapshot.retracted(kind, after) for kind in ("transactions", "merchants"))
        or lake.arrow(RISK_SCORES, ["batch"], [*since, ("role", "=", "update")])
        # New settings can give a held record another id.
        or lake.arrow(QUARANTINE_EVENTS, ["batch"], [*since, ("amended", "=", True)])
    ):
        return None
    days = touched_days(snapshot, after)
    if "merchants" in folders:
        renamed = lake.arrow(MERCHANTS, ["merchant_id"], since)["merchant_id"].combine_chunks()
        days += known.filter(pc.field("merchant_id").isin(renamed))["business_date"].unique().to_pylist()
    return days


def _with_days(known: pa.Table, days: list[date], found: pa.Table) -> pa.Table:
    """Puts what was found in the place of those days. A resend may be dated on another than its twin."""
    is_other_day = ~pc.field("business_date").isin(days)
    is_twin = pc.field("transaction_id").isin(found["transaction_id"].combine_chunks())
    contested = _each_once(pa.concat_tables([known.filter(is_other_day & is_twin), found]))
    return pa.concat_tables([known.filter(is_other_day & ~is_twin), contested])


def open_alerts(snapshot: Snapshot, *, remember: bool = False) -> pa.Table:
    """A row for each transaction of an open case, in order of time."""
    rows, batch = _OPEN.recall(snapshot)
    if (days := _changed_days(snapshot, rows, batch)) != []:
        found = _find(snapshot, days)
        rows = _with_days(rows, days, found) if days else found
        rows = rows.sort_by([("as_at", "ascending"), ("position", "ascending")])
    if remember and batch < snapshot.batch:
        _OPEN.keep(snapshot, rows)
    # Rates are not carried, since one may be corrected.
    return _repriced(snapshot, rows)
