"""One payout and one case, which the demo follows."""

from decimal import Decimal

from pyspark.sql import functions as F

from novapay_assets.books.entries import standing
from novapay_assets.books.tables import SILVER
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk.review.explain import explain
from novapay_assets.risk.review.lookup import scores_of
from novapay_assets.settlement.payouts import payouts_at


def _before_fees(entries: list[Row], *types: str) -> Decimal:
    return Decimal(
        sum(row["balance_change"] + row["provider_fee"] for row in entries if row["type"] in types)
    )


def arrived_payout(snapshot: Snapshot) -> Row | None:
    """The latest that its rows explain to the cent, with what those add up to."""
    explained = payouts_at(snapshot).where((F.col("status") == "arrived") & (F.col("unexplained") == 0))
    for payout in collect(explained.orderBy(F.desc("business_date"), "payout_id").limit(1)):
        is_paid = (F.col("feed") == payout["feed"]) & (F.col("payout_id") == payout["payout_id"])
        rows = collect(standing(snapshot.upto(SILVER).where(is_paid)).orderBy("position"))
        sales = [row for row in rows if row["type"] == "payment"]
        return payout | {
            "count": len(sales),
            "a_sale": sales[0]["merchant_reference"],
            "sales": _before_fees(rows, "payment"),
            "returned": _before_fees(rows, "refund", "chargeback"),
            "fees": _before_fees(rows, "fee") - sum(row["provider_fee"] for row in rows),
        }
    return None


def worst_of(snapshot: Snapshot, case: Row) -> Row:
    """The explanation of the highest score in one of `Cases.first`."""
    worst = max((each for each in case["events"] if each.get("is_open")), key=lambda each: each["score"])
    score = scores_of(snapshot, worst["transaction_id"], worst["feed"])[-1]
    return explain(snapshot, score) | {"merchant": worst["merchant"]}
