"""A chargeback is a fraud label for its payment, until it is won."""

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
from novapay_assets.lake.schema import COUNT, RECORD_ID, TIME
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk.tables import CHARGEBACKS

# What a chargeback's label has that a stated one has not.
OWN = (("withdrawn_at", TIME), ("withdrawn_in", COUNT), ("chargeback", RECORD_ID.type))
_LABEL = pa.schema([*LABELS.columns, *OWN])
# In the providers' words, and by the codes of Visa, Mastercard, American Express and Discover.
_FRAUD = re.compile(
    r"fraud|betrug|frode|stolen|counterfeit|takeover|liability shift|not recogni|unrecogni|non reconnu"
    r"|unauthori|not authori|no cardholder authori|non autori|no autori|nicht autori"
    r"|(?<![\w.])(10\.[1-5]|48(37|40|49|63|70|71)|f(10|14|24|29|30|31)|fr[246]|ua0[1256]|7030)(?!\w)"
)
_NO_REASON = ("", "general", "other", "unknown", "chargeback", "dispute", "n/a", "none")


def is_for_fraud(reason: str | None) -> bool:
    """It is, unless it states a reason of another kind."""
    plain = " ".join(re.split(r"[\s_-]+", unaccented(reason or "").lower())).strip()
    return plain in _NO_REASON or bool(_FRAUD.search(re.sub(r"\b(no|non|not) ?fraud", "", plain)))


def standing(snapshot: Snapshot) -> list[Row]:
    """The last row of each chargeback that is in the books."""
    rows = snapshot.lake.arrow(CHARGEBACKS, filters=[("batch", "<=", snapshot.batch)])
    last: dict[int, Row] = {}
    for row in rows.sort_by([("batch", "ascending"), ("position", "ascending")]).to_pylist():
        before = last.get(row["position"], row | {"sign": 0})
        # A restatement changes nothing here, so it leaves the batch from which the label is known.
        is_news = before["transaction_id"] != row["transaction_id"] or before["sign"] == 0
        last[row["position"]] = row | {
            "sign": before["sign"] + row["sign"],
            "batch": (row if is_news else before)["batch"],
        }
    return [row for row in last.values() if row["sign"] > 0]


def _label(chargeback: Row) -> Row:
    reason = filter(None, (f"chargeback {chargeback['chargeback_id']}", chargeback["dispute_reason"]))
    said = {"is_fraud": True, "labelled_at": chargeback["transaction_date"], "reason": ": ".join(reason)}
    return chargeback | said | {"chargeback": chargeback["record_id"]}


def _of_one_payment(chargebacks: list[Row]) -> Iterator[Row]:
    """Those that went out. A win withdraws the one that has its reason, or else the oldest."""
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
    """Rows of `labels`, with OWN. It asks no engine."""
    by_payment = defaultdict(list)
    for row in standing(snapshot):
        by_payment[row["feed"], row["transaction_id"]].append(row)
    raised = chain.from_iterable(map(_of_one_payment, by_payment.values()))
    return pa.Table.from_pylist(
        [_label(row) for row in raised if is_for_fraud(row["dispute_reason"])], _LABEL
    )


def _shop(feed: str, shops: Mapping[str, str]) -> Column:
    """The feed whose rows are scored in the place of this one's; null if its own are."""
    settled = (F.when(F.col(feed) == provider, shop) for provider, shop in shops.items())
    return F.coalesce(*settled, F.lit(None).cast("string"))


def _stated(booked: DataFrame, shops: Mapping[str, str]) -> DataFrame:
    """With each one's name for its payment taken at its word."""
    named, shop = F.coalesce("original_transaction_id", "merchant_reference"), _shop("feed", shops)
    is_one = (F.col("type") == "chargeback") & (F.col("status") == "approved") & named.isNotNull()
    return booked.where(is_one).select(
        "position",
        "record_id",
        entries.sign().cast("long").alias("sign"),
        F.col("transaction_id").alias("chargeback_id"),
        F.col("feed").alias("reported_by"),
        named.alias("named"),
        "transaction_date",
        "direction",
        "dispute_reason",
        F.coalesce(shop, "feed").alias("feed"),
        F.coalesce(F.when(shop.isNotNull(), F.col("merchant_reference")), named).alias("transaction_id"),
    )


def _tied(asking: DataFrame, booked: DataFrame, shops: Mapping[str, str]) -> DataFrame:
    """A payment answers to its id, else to its provider's reference, else to the merchant's."""
    names = F.array("transaction_id", "original_transaction_id", "merchant_reference")
    is_settled = _shop("feed", shops).isNotNull()
    payments = booked.where((F.col("type") == "payment") & (F.col("status") == "approved")).select(
        F.col("feed").alias("reported_by"),
        F.when(is_settled, F.col("merchant_reference")).otherwise(F.col("transaction_id")).alias("scored_as"),
        F.col("position").alias("paid"),
        F.posexplode(names).alias("rank", "named"),
    )
    key = ["reported_by", "named"]
    found = asking.select(*key).distinct().join(payments, key, "inner")
    best = found.groupBy(*key).agg(F.min(F.struct("rank", "paid", "scored_as")).alias("best"))
    return asking.join(best, key, "left").withColumns(
        {
            "transaction_id": F.coalesce("best.scored_as", "transaction_id"),
            "is_found": F.col("best").isNotNull(),
        }
    )


def batch_rows(snapshot: Snapshot) -> list[DataFrame]:
    """The batch's rows of `chargebacks`: its own entries, and the earlier ones whose payment it brings."""
    lake, shops, parts = snapshot.lake, snapshot.shops, []
    if waiting := [row | {"sign": 0} for row in standing(snapshot.before) if not row["is_found"]]:
        asking = lake.frame(pa.Table.from_pylist(waiting, CHARGEBACKS.schema))
        found = lake.compute_once(_tied(asking, snapshot.in_batch(SILVER), shops).where("is_found"))
        parts += [] if found.isEmpty() else [found]
    if lake.arrow(SILVER, ["batch"], [("batch", "=", snapshot.batch), ("type", "=", "chargeback")]):
        parts.append(_tied(_stated(snapshot.in_batch(SILVER), shops), snapshot.upto(SILVER), shops))
    return parts
