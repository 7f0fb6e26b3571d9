"""Matches a shop's sales and refunds with its provider's report of them, and lists the differences.

The `settles` setting says which provider settles which shop. `mart_unsettled` publishes the list, and the
`sales_settled` check reports the rows that have waited too long.
"""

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
from novapay_assets.settlement.daily_movements import movements_at

UNSETTLED = Table(
    "unsettled",
    "The sales and refunds on which a shop and its provider do not agree yet.",
    (
        column("feed", TEXT, "The shop's feed, or the provider's if the shop has no such row."),
        column("transaction_id", TEXT, "The shop's id, or else the provider's merchant_reference."),
        column(
            "cause",
            TEXT,
            "not_settled, not_in_shop, amount_differs; or counted_twice, if booked before `settles` was set.",
        ),
        column("type", TEXT, "payment or refund."),
        BUSINESS_DATE,
        column("shop_amount", TOTAL, "The amount that the shop states."),
        column("shop_currency", TEXT, "The currency of shop_amount."),
        column("provider_amount", TOTAL, "The amount that the provider states, before conversion and fees."),
        column("provider_currency", TEXT, "The currency of provider_amount."),
        column("record_id", TEXT, "The shop's record, or else the provider's."),
    ),
)
# If the provider reports only a converted amount, its rate may differ from the day's rate by this share.
_CONVERSION_MARGIN = 0.03
# A longer list is not cached. It stays on the engine, and is computed from all of silver each time.
_MAX_CACHED_ROWS = 300_000


def _by_feed(feed: Column, values: Mapping[str, object]) -> Column:
    """Returns the entry of `values` for each row's feed, or null if there is none."""
    return F.coalesce(*(F.when(feed == name, F.lit(value)) for name, value in values.items()))


def _trades(entries: DataFrame, shops: Mapping[str, str]) -> DataFrame:
    """Returns the approved payments and refunds of the shops and their providers, in the same columns.

    `shop` is the shop's feed on both sides, and `reference` is the id by which the shop knows the
    transaction.
    """
    is_shop = F.col("feed").isin(*shops.values())
    reference = F.when(is_shop, F.col("transaction_id")).otherwise(
        F.coalesce("merchant_reference", "transaction_id")
    )
    # A failed refund or an undone capture counts with a negative amount.
    direction = F.when((F.col("type") == "payment") == (F.col("direction") == "in"), 1).otherwise(-1)
    is_trade = F.col("type").isin(TRADES) & (F.col("status") == "approved")
    return entries.where(F.col("feed").isin(*shops, *shops.values()) & is_trade).select(
        "position",
        "record_id",
        "feed",
        "type",
        "currency",
        "business_date",
        "counts_in",
        is_shop.alias("is_shop"),
        F.coalesce(_by_feed(F.col("feed"), shops), "feed").alias("shop"),
        reference.alias("reference"),
        F.when(is_shop, F.col("original_transaction_id")).otherwise(reference).alias("payment"),
        sign().alias("net_entries"),
        *((F.col(name) * direction).alias(name) for name in ("amount", "amount_eur")),
    )


def _unreversed(trades: DataFrame) -> DataFrame:
    """Returns one row for each record whose booking has not been reversed, with its net amounts."""
    sums = ("net_entries", "amount", "amount_eur")
    records = trades.groupBy(*(name for name in trades.columns if name not in sums))
    return records.agg(*(F.sum(name).alias(name) for name in sums)).where(F.col("net_entries") > 0)


def _with_refund_match_keys(refunds: DataFrame) -> DataFrame:
    """Adds `match_key`, which is equal for a shop's refund and the provider's report of it.

    A provider's refund names either the shop's refund or the original payment. So refunds are matched by id
    first. Of the rest, refunds of the same payment and amount are paired in order, and any that remain are
    grouped by payment.
    """

    def match_by(rows: DataFrame, method: str, *key: str) -> DataFrame:
        is_unmatched = F.col("match_key").isNull() & F.col(key[0]).isNotNull()
        same_key = Window.partitionBy("shop", is_unmatched, *key)
        has_both = F.min("is_shop").over(same_key) != F.max("is_shop").over(same_key)
        match_key = F.concat_ws("\x1f", F.lit(method), *(F.col(name).cast("string") for name in key))
        return rows.withColumn(
            "match_key", F.coalesce("match_key", F.when(is_unmatched & has_both, match_key))
        )

    by_id = match_by(refunds.withColumn("match_key", null(TEXT)), "id", "reference")
    equal_refunds = Window.partitionBy(
        "shop", "match_key", "is_shop", "payment", "amount", "currency"
    ).orderBy("position")
    numbered = by_id.withColumn("turn", F.row_number().over(equal_refunds))
    by_amount = match_by(numbered, "amount", "payment", "amount", "currency", "turn")
    keyed = match_by(by_amount, "payment", "payment")
    return keyed.withColumn("match_key", F.coalesce("match_key", F.concat(F.lit("id\x1f"), "reference")))


def _differences(keyed: DataFrame, first_reports: Mapping[str, date]) -> DataFrame:
    """Returns a row of UNSETTLED for each `match_key` on which the shop and the provider differ.

    `first_reports` gives, for each shop, the first date that any of its providers has reported.
    """
    is_shop, sides = F.col("is_shop"), {"shop": F.col("is_shop"), "provider": ~F.col("is_shop")}
    groups = keyed.groupBy("shop", "type", "match_key").agg(
        *(
            total(F.when(is_side, F.col(name))).alias(f"{side}_{name}")
            for side, is_side in sides.items()
            for total, names in ((F.sum, "amount amount_eur"), (F.min, "currency reference record_id feed"))
            for name in names.split()
        ),
        F.min("business_date").alias("business_date"),
        F.max(~is_shop & (F.col("counts_in") != "balance")).alias("counts_twice"),
        F.max(F.col("counts_in") == "sales").alias("booked_as_shop"),
    )
    shop, provider = F.col("shop_amount"), F.col("provider_amount")
    gap_eur = F.abs(F.col("shop_amount_eur") - F.col("provider_amount_eur"))
    differs = F.when(F.col("shop_currency") == F.col("provider_currency"), shop != provider).otherwise(
        gap_eur > F.abs("shop_amount_eur") * _CONVERSION_MARGIN
    )
    # A sale is not expected to settle if it was booked before `settles` was set, and is also dated before the
    # provider's first report.
    reported_since = _by_feed(F.col("shop"), first_reports) if first_reports else null(DATE)
    is_due = F.col("booked_as_shop") | (F.col("business_date") >= reported_since)
    cause = (
        F.when(provider.isNull(), F.when(is_due, "not_settled"))
        .when(shop.isNull(), F.when(provider != 0, "not_in_shop"))
        .when(F.col("counts_twice"), "counted_twice")
        .when(differs, "amount_differs")
    )
    sources = {"feed": "feed", "transaction_id": "reference", "record_id": "record_id"}
    found = groups.withColumns(
        {name: F.coalesce(f"shop_{of}", f"provider_{of}") for name, of in sources.items()}
    )
    return conform(found.withColumn("cause", cause).where(F.col("cause").isNotNull()), UNSETTLED)


def unsettled(
    entries: DataFrame,
    shops: Mapping[str, str],
    first_reports: Mapping[str, date],
    among: DataFrame | None = None,
) -> DataFrame:
    """Returns the rows of UNSETTLED for these entries.

    If `among` is given, only payments with a `reference` in it are compared. Refunds are always all compared.
    """
    payments, refunds = (
        _trades(entries.where(F.col("type") == kind), shops) for kind in ("payment", "refund")
    )
    if among:
        # Sail holds a join's left side in memory. With a semi-join, that would be all of silver.
        payments = among.distinct().join(payments, "reference", "inner")
    # `concat` drops the column's description. Sail cannot group the union below if the column keeps it.
    payments = _unreversed(payments).withColumn("match_key", F.concat("reference"))
    refunds = _with_refund_match_keys(_unreversed(refunds))
    return _differences(payments, first_reports).unionByName(_differences(refunds, first_reports))


def _first_reports(snapshot: Snapshot) -> dict[str, date]:
    """Returns, for each shop, the first business date that any of its providers has reported."""
    movements, days = movements_at(snapshot), {}
    for shop in sorted(set(snapshot.shops.values())):
        providers = [provider for provider, settled in snapshot.shops.items() if settled == shop]
        days[shop] = pc.min(movements.filter(pc.field("feed").isin(providers))["business_date"]).as_py()
    return {shop: day for shop, day in days.items() if day}


def unsettled_at(snapshot: Snapshot, *, keep: bool = False) -> DataFrame:
    """Returns the rows of UNSETTLED at the snapshot.

    A settled payment stays settled until a new entry names it. So with `keep` the result is cached, and the
    next call compares only the payments that were unsettled or have new entries.
    """
    lake, shops = snapshot.lake, snapshot.shops
    if not shops:
        return lake.empty(UNSETTLED)
    first_reports = _first_reports(snapshot)
    cache = CachedAggregate(UNSETTLED.name, UNSETTLED.schema, repr((sorted(shops.items()), first_reports)))
    cached, after = cache.recall(snapshot)
    if after == snapshot.batch:
        return lake.frame(cached)
    among = None
    if after:
        waiting = lake.frame(pa.table({"reference": cached["transaction_id"]}))
        among = _trades(snapshot.upto(SILVER, after), shops).select("reference").unionByName(waiting)
    found = unsettled(snapshot.upto(SILVER), shops, first_reports, among)
    if keep and len(rows := found.limit(_MAX_CACHED_ROWS + 1).toArrow()) <= _MAX_CACHED_ROWS:
        cache.keep(snapshot, rows)
        return lake.frame(rows.cast(UNSETTLED.schema))
    return found
