"""What a case's customer did around it, and what changed in their record."""

from collections import defaultdict
from datetime import timedelta
from functools import reduce
from operator import or_

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.frames import Row, collect, look_up
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import customers
from novapay_assets.reference.views import customers_at
from novapay_assets.risk import queue, stored
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets.risk.views import with_verdicts

SHOWN = (
    *(*ID, "position", "as_at", "transaction_date", "type", "amount", "currency", "amount_eur", "merchant"),
    *("status", "score", "level", "reasons"),
)
_AROUND = timedelta(30)
_BEFORE, _AFTER = 20, 10


def near(alerts: list[Row]) -> Column:
    first, last = (F.lit(alerts[end]["business_date"]) for end in (0, -1))
    return F.col("business_date").between(F.date_sub(first, _AROUND.days), F.date_add(last, _AROUND.days))


def described(snapshot: Snapshot, scores: DataFrame) -> DataFrame:
    """With their merchants' names, their verdicts, and `voided` as the status of those that are."""
    rows = with_verdicts(snapshot, queue.with_merchant_names(snapshot, scores))
    if gone := queue.voided(snapshot):
        rows = look_up(rows, gone.distinct().withColumn("voided", F.lit("voided")), "position")
        rows = rows.withColumn("status", F.coalesce("voided", "status"))
    return rows


def _by_customer(rows: DataFrame) -> defaultdict[str, list[Row]]:
    found = defaultdict(list)
    for row in collect(rows):
        found[row.pop("customer_id")].append(row)
    return found


def _changes(versions: list[Row]) -> list[Row]:
    stated = [{name: row[name] for name in customers.NAMED} | row["attributes"] for row in versions]
    return [
        {"at": version["valid_from"], "changed": sorted({name for name, _ in before.items() ^ after.items()})}
        for version, before, after in zip(versions[1:], stated, stated[1:], strict=False)
    ]


def _timeline(alerts: list[Row], scores: list[Row], versions: list[Row]) -> list[Row]:
    first, last = alerts[0]["as_at"], alerts[-1]["as_at"]
    before, after = sum(row["as_at"] < first for row in scores), sum(row["as_at"] <= last for row in scores)
    events = [
        {"at": row["as_at"], "event": "transaction"} | {name: row[name] for name in row if name != "as_at"}
        for row in scores[max(before - _BEFORE, 0) : after + _AFTER]
    ]
    changes = [
        {"at": each["at"], "event": f"record changed: {', '.join(each['changed'])}"}
        for each in _changes(versions)
        if first - each["at"] <= _AROUND and each["at"] - last <= _AROUND
    ]
    return sorted([*changes[-_BEFORE:], *events], key=lambda event: event["at"])


def timelines(snapshot: Snapshot, cases: list[list[Row]]) -> list[list[Row]]:
    """For each case's alerts: the customer's nearest transactions and changes, in a month either side."""
    whose = [alerts[0]["customer_id"] for alerts in cases]
    if not any(whose):
        return [[] for _ in cases]
    wanted = (
        near(alerts) & (F.col("customer_id") == id) for id, alerts in zip(whose, cases, strict=True) if id
    )
    theirs = snapshot.upto(RISK_SCORES).where(reduce(or_, wanted) & (F.col("role") != "repeat"))
    rows = described(snapshot, stored.standing(snapshot, theirs)).orderBy("as_at", *ID)
    scores = _by_customer(rows.select("customer_id", *SHOWN, "verdict"))
    named = snapshot.lake.frame(pa.table({"customer_id": sorted(set(filter(None, whose)))}))
    versions = _by_customer(customers_at(snapshot, named).orderBy(F.asc_nulls_first("valid_from")))
    return [_timeline(alerts, scores[id], versions[id]) for id, alerts in zip(whose, cases, strict=True)]
