"""Turns chargebacks into labels. A chargeback is a fraud label for its payment, until the merchant wins it.

The scoring step links each chargeback to its payment (`batch_rows`), and `as_labels` reads the result.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.tables import SILVER
from novapay_assets.ingestion.mapping.columns import unaccented
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.schema import COUNT, RECORD_ID, TEXT, TIME
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk.tables import CHARGEBACKS

# The columns that a chargeback's label has in addition to those of the `labels` table.
OWN = (("withdrawn_at", TIME), ("withdrawn_in", COUNT), ("chargeback", RECORD_ID.type))
_LABEL = pa.schema([*LABELS.columns, *OWN])
# Reasons that mean fraud: the providers' wording, and the codes of Visa, Mastercard, American Express and
# Discover.
_FRAUD = re.compile(
    r"fraud|betrug|frode|stolen|counterfeit|takeover|liability shift|not recogni|unrecogni|non reconnu"
    r"|unauthori|not authori|no cardholder authori|non autori|no autori|nicht autori"
    r"|(?<![\w.])(10\.[1-5]|48(37|40|49|63|70|71)|f(10|14|24|29|30|31)|fr[246]|ua0[1256]|7030)(?!\w)"
)
_NO_REASON = ("", "general", "other", "unknown", "chargeback", "dispute", "n/a", "none")


def is_for_fraud(reason: str | None) -> bool:
    """Returns whether a chargeback counts as fraud, which it does unless it states another kind of reason."""
    plain = " ".join(re.split(r"[\s_-]+", unaccented(reason or "").lower())).strip()
    return plain in _NO_REASON or bool(_FRAUD.search(re.sub(r"\b(no|non|not) ?fraud", "", plain)))


def _unreversed(snapshot: Snapshot) -> list[Row]:
    """Returns the latest row of each chargeback that is booked and not reversed."""
    rows = snapshot.lake.arrow(CHARGEBACKS, filters=[("batch", "<=", snapshot.batch)])
    last: dict[int, Row] = {}
    for row in rows.sort_by([("batch", "ascending"), ("position", "ascending")]).to_pylist():
        before = last.get(row["position"], row | {"sign": 0})
        # A restatement does not change the label, so it keeps the batch from which the label is known.
        is_new_link = before["transaction_id"] != row["transaction_id"] or before["sign"] == 0
        last[row["position"]] = row | {
            "sign": before["sign"] + row["sign"],
            "batch": (row if is_new_link else before)["batch"],
        }
    return [row for row in last.values() if row["sign"] > 0]


def payment_ids(snapshot: Snapshot) -> pa.Table:
    """Returns the `position` of each chargeback whose payment was found, and that payment's id as `found`."""
    rows = [
        {"position": row["position"], "found": row["transaction_id"]}
        for row in _unreversed(snapshot)
        if row["is_found"]
    ]
    return pa.Table.from_pylist(rows, pa.schema({"position": COUNT, "found": TEXT}))


def _label(chargeback: Row) -> Row:
    reason = filter(None, (f"chargeback {chargeback['chargeback_id']}", chargeback["dispute_reason"]))
    label = {"is_fraud": True, "labelled_at": chargeback["transaction_date"], "reason": ": ".join(reason)}
    return chargeback | label | {"chargeback": chargeback["record_id"]}


def _of_one_payment(chargebacks: list[Row]) -> Iterator[Row]:
    """Yields the chargebacks raised against one payment.

    A win withdraws the chargeback that has the same reason, or else the oldest.
    """
    raised: list[Row] = []
    for each in sorted(chargebacks, key=lambda row: (row["transaction_date"], row["direction"] == "in")):
        if each["direction"] == "out":
            raised.append(each)
        elif raised:
            won = next((row for row in raised if row["dispute_reason"] == each["dispute_reason"]), raised[0])
            raised.remove(won)
            yield won | {"withdrawn_at": each["transaction_date"], "withdrawn_in": each["batch"]}
    yield from raised


def as_labels(snapshot: Snapshot) -> pa.Table:
    """Returns the fraud chargebacks as rows of `labels`, plus the OWN columns. No engine is needed."""
    by_payment = defaultdict(list)
    for row in _unreversed(snapshot):
        by_payment[row["feed"], row["transaction_id"]].append(row)
    raised = chain.from_iterable(map(_of_one_payment, by_payment.values()))
    return pa.Table.from_pylist(
        [_label(row) for row in raised if is_for_fraud(row["dispute_reason"])], _LABEL
    )


def _shop(feed: str, shops: Mapping[str, str]) -> Column:
    """Returns the shop's feed, whose rows are scored instead of this feed's, or null if there is none."""
    settled = (F.when(F.col(feed) == provider, shop) for provider, shop in shops.items())
    return F.coalesce(*settled, F.lit(None).cast("string"))


def named_payment(shops: Mapping[str, str]) -> tuple[Column, Column]:
    """Returns the feed in which a refund's or chargeback's payment is scored, and its reference there."""
    shop = _shop("feed", shops)
    at_shop = F.when(shop.isNotNull(), F.col("merchant_reference"))
    return F.coalesce(shop, "feed"), F.coalesce(at_shop, "original_transaction_id", "merchant_reference")


def _as_reported(booked: DataFrame, shops: Mapping[str, str]) -> DataFrame:
    """Returns the booked chargebacks, using each one's payment reference without checking it."""
    named, (feed, scored_as) = (
        F.coalesce("original_transaction_id", "merchant_reference"),
        named_payment(shops),
    )
    is_chargeback = (F.col("type") == "chargeback") & (F.col("status") == "approved") & named.isNotNull()
    return booked.where(is_chargeback).select(
        "position",
        "record_id",
        entries.sign().cast("long").alias("sign"),
        F.col("transaction_id").alias("chargeback_id"),
        F.col("feed").alias("reported_by"),
        named.alias("named"),
        "transaction_date",
        "direction",
        "dispute_reason",
        feed.alias("feed"),
        scored_as.alias("transaction_id"),
    )


def _link_to_payments(chargebacks: DataFrame, booked: DataFrame, shops: Mapping[str, str]) -> DataFrame:
    """Links each chargeback to its payment, and sets `is_found`.

    The reference is matched with a payment's id, then with its provider's reference, then with its
    merchant's.
    """
    names = F.array("transaction_id", "original_transaction_id", "merchant_reference")
    is_settled = _shop("feed", shops).isNotNull()
    payments = booked.where((F.col("type") == "payment") & (F.col("status") == "approved")).select(
        F.col("feed").alias("reported_by"),
        F.when(is_settled, F.col("merchant_reference")).otherwise(F.col("transaction_id")).alias("scored_as"),
        F.col("position").alias("paid"),
        F.posexplode(names).alias("rank", "named"),
    )
    key = ["reported_by", "named"]
    found = chargebacks.select(*key).distinct().join(payments, key, "inner")
    best = found.groupBy(*key).agg(F.min(F.struct("rank", "paid", "scored_as")).alias("best"))
    return chargebacks.join(best, key, "left").withColumns(
        {
            "transaction_id": F.coalesce("best.scored_as", "transaction_id"),
            "is_found": F.col("best").isNotNull(),
        }
    )


def batch_rows(snapshot: Snapshot) -> list[DataFrame]:
    """Returns the batch's rows of `chargebacks`: its own, and earlier ones whose payment has now arrived."""
    lake, shops, parts = snapshot.lake, snapshot.shops, []
    if waiting := [row | {"sign": 0} for row in _unreversed(snapshot.before) if not row["is_found"]]:
        chargebacks = lake.frame(pa.Table.from_pylist(waiting, CHARGEBACKS.schema))
        linked = _link_to_payments(chargebacks, snapshot.in_batch(SILVER), shops)
        if found := lake.compute_if_any(linked.where("is_found")):
            parts.append(found)
    if snapshot.has_rows(SILVER, ("type", "=", "chargeback"), after=snapshot.batch - 1):
        reported = _as_reported(snapshot.in_batch(SILVER), shops)
        references = reported.select(F.col("named").alias("transaction_id"))
        payments = snapshot.with_ids(SILVER, references, "original_transaction_id", "merchant_reference")
        parts.append(_link_to_payments(reported, payments, shops))
    return parts
