"""Ties a shop's sales to its provider's report of them, and finds what is on one side only."""

from collections.abc import Mapping
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books.entries import sign
from novapay_assets.books.tables import SILVER
from novapay_assets.ingestion.values.transaction_types import TRADES
from novapay_assets.lake.cached_aggregates import CachedAggregate
from novapay_assets.lake.engine.frames import conform, null
from novapay_assets.lake.schema import BUSINESS_DATE, DATE, TEXT, TOTAL, Table, column
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.daily_movements import moves_at

UNSETTLED = Table(
    "unsettled",
    "The sales and refunds on which a shop and its provider do not agree yet.",
    (
        column("feed", TEXT, "The shop's; or the provider's, where the shop has no such row."),
        column("transaction_id", TEXT, "The shop's id; or else the provider's merchant_reference."),
        column(
            "cause",
            TEXT,
            "not_settled, not_in_shop, amount_differs; or counted_twice, if booked before `settles` was set.",
        ),
        column("type", TEXT, "payment or refund."),
        BUSINESS_DATE,
        column("shop_amount", TOTAL, "What the shop states."),
        column("shop_currency", TEXT, "Its currency."),
        column("provider_amount", TOTAL, "What the provider states, before its conversion and its fee."),
        column("provider_currency", TEXT, "Its currency."),
        column("record_id", TEXT, "The shop's record, or else the provider's."),
    ),
)
# Where the provider reports only what it converted, its rate may be this far from the day's.
_CONVERSION_MARGIN = 0.03
# A longer list stays on the engine, and is made from all the books each time.
_MOST_CARRIED = 300_000


def _by(feed: Column, values: Mapping[str, object]) -> Column:
    return F.coalesce(*(F.when(feed == name, F.lit(value)) for name, value in values.items()))


def _trades(entries: DataFrame, shops: Mapping[str, str]) -> DataFrame:
    """Both sides' entries, each under its `shop` and the `reference` by which that knows it."""
    is_shops = F.col("feed").isin(*shops.values())
    reference = F.when(is_shops, F.col("transaction_id")).otherwise(
        F.coalesce("merchant_reference", "transaction_id")
    )
    # A refund that failed, or a capture that was undone, takes back its amount.
    way = F.when((F.col("type") == "payment") == (F.col("direction") == "in"), 1).otherwise(-1)
    is_trade = F.col("type").isin(TRADES) & (F.col("status") == "approved")
    return entries.where(F.col("feed").isin(*shops, *shops.values()) & is_trade).select(
        "position",
        "record_id",
        "feed",
        "type",
        "currency",
        "business_date",
        "counts_in",
        is_shops.alias("is_shops"),
        F.coalesce(_by(F.col("feed"), shops), "feed").alias("shop"),
        reference.alias("reference"),
        F.when(is_shops, F.col("original_transaction_id")).otherwise(reference).alias("payment"),
        sign().alias("stands"),
        *((F.col(name) * way).alias(name) for name in ("amount", "amount_eur")),
    )


def _standing(trades: DataFrame) -> DataFrame:
    sums = ("stands", "amount", "amount_eur")
    records = trades.groupBy(*(name for name in trades.columns if name not in sums))
    return records.agg(*(F.sum(name).alias(name) for name in sums)).where(F.col("stands") > 0)


def _tie_of_refunds(refunds: DataFrame) -> DataFrame:
    """Adds `tie`. A provider's refund names the shop's, or its payment. Then equal ones pair off first."""

    def tied_by(rows: DataFrame, way: str, *key: str) -> DataFrame:
        is_free = F.col("tie").isNull() & F.col(key[0]).isNotNull()
        alike = Window.partitionBy("shop", is_free, *key)
        has_both = F.min("is_shops").over(alike) != F.max("is_shops").over(alike)
        tie = F.concat_ws("\x1f", F.lit(way), *(F.col(name).cast("string") for name in key))
        return rows.withColumn("tie", F.coalesce("tie", F.when(is_free & has_both, tie)))

    by_id = tied_by(refunds.withColumn("tie", null(TEXT)), "id", "reference")
    equal = Window.partitionBy("shop", "tie", "is_shops", "payment", "amount", "currency").orderBy("position")
    in_turn = by_id.withColumn("turn", F.row_number().over(equal))
    tied = tied_by(tied_by(in_turn, "amount", "payment", "amount", "currency", "turn"), "payment", "payment")
    return tied.withColumn("tie", F.coalesce("tie", F.concat(F.lit("id\x1f"), "reference")))


def _disagreeing(tied: DataFrame, first_reports: Mapping[str, date]) -> DataFrame:
    """`first_reports` has, by shop, the first day of which a provider has reported anything."""
    is_shops, sides = F.col("is_shops"), {"shop": F.col("is_shops"), "provider": ~F.col("is_shops")}
    ties = tied.groupBy("shop", "type", "tie").agg(
        *(
            total(F.when(holds, F.col(name))).alias(f"{side}_{name}")
            for side, holds in sides.items()
            for total, names in ((F.sum, "amount amount_eur"), (F.min, "currency reference record_id feed"))
            for name in names.split()
        ),
        F.min("business_date").alias("business_date"),
        F.max(~is_shops & (F.col("counts_in") != "balance")).alias("counts_twice"),
        F.max(F.col("counts_in") == "sales").alias("awaits"),
    )
    shop, provider = F.col("shop_amount"), F.col("provider_amount")
    gap_eur = F.abs(F.col("shop_amount_eur") - F.col("provider_amount_eur"))
    differs = F.when(F.col("shop_currency") == F.col("provider_currency"), shop != provider).otherwise(
        gap_eur > F.abs("shop_amount_eur") * _CONVERSION_MARGIN
    )
    # What a shop sold before its provider was named, and before the first report, waits for nothing.
    reported_since = _by(F.col("shop"), first_reports) if first_reports else null(DATE)
    is_due = F.col("awaits") | (F.col("business_date") >= reported_since)
    cause = (
        F.when(provider.isNull(), F.when(is_due, "not_settled"))
        .when(shop.isNull(), F.when(provider != 0, "not_in_shop"))
        .when(F.col("counts_twice"), "counted_twice")
        .when(differs, "amount_differs")
    )
    named = {"feed": "feed", "transaction_id": "reference", "record_id": "record_id"}
    found = ties.withColumns({name: F.coalesce(f"shop_{of}", f"provider_{of}") for name, of in named.items()})
    return conform(found.withColumn("cause", cause).where(F.col("cause").isNotNull()), UNSETTLED)


def unsettled(
    entries: DataFrame,
    shops: Mapping[str, str],
    first_reports: Mapping[str, date],
    among: DataFrame | None = None,
) -> DataFrame:
    """Rows of UNSETTLED. Given `among`, only the payments that have one of its references are looked at."""
    payments, refunds = (
        _trades(entries.where(F.col("type") == kind), shops) for kind in ("payment", "refund")
    )
    if among:
        # Sail holds the left side in memory. A semi-join would have all the books there.
        payments = among.distinct().join(payments, "reference", "inner")
    # `concat` drops the column's description, without which Sail could not group the union.
    tied = _standing(payments).withColumn("tie", F.concat("reference")), _tie_of_refunds(_standing(refunds))
    return _disagreeing(tied[0], first_reports).unionByName(_disagreeing(tied[1], first_reports))


def _first_reports(snapshot: Snapshot) -> dict[str, date]:
    moves, days = moves_at(snapshot), {}
    for shop in sorted(set(snapshot.shops.values())):
        providers = [provider for provider, settled in snapshot.shops.items() if settled == shop]
        days[shop] = pc.min(moves.filter(pc.field("feed").isin(providers))["business_date"]).as_py()
    return {shop: day for shop, day in days.items() if day}


def unsettled_at(snapshot: Snapshot, *, keep: bool = False) -> DataFrame:
    """A payment stays settled until a new entry names it. So `keep` spares the next call the others."""
    lake, shops = snapshot.lake, snapshot.shops
    if not shops:
        return lake.empty(UNSETTLED)
    first_reports = _first_reports(snapshot)
    carried = CachedAggregate(UNSETTLED.name, UNSETTLED.schema, repr((sorted(shops.items()), first_reports)))
    before, after = carried.recall(snapshot)
    if after == snapshot.batch:
        return lake.frame(before)
    among = None
    if after:
        waiting = lake.frame(pa.table({"reference": before["transaction_id"]}))
        among = _trades(snapshot.upto(SILVER, after), shops).select("reference").unionByName(waiting)
    found = unsettled(snapshot.upto(SILVER), shops, first_reports, among)
    if keep and len(rows := found.limit(_MOST_CARRIED + 1).toArrow()) <= _MOST_CARRIED:
        carried.keep(snapshot, rows)
        return lake.frame(rows.cast(UNSETTLED.schema))
    return found
