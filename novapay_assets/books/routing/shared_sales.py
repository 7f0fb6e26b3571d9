"""Sales that both a shop and its provider report. They count once, and only `settles` can say in which feed.

The provider's `merchant_reference` is then the shop's `transaction_id`. A refund's may be its payment's.
"""

from collections.abc import Collection, Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.ingestion.values.transaction_types import TRADES
from novapay_assets.lake.engine.frames import undescribed, union
from novapay_assets.reference import fx

_VALUES = (
    "type",
    "status",
    "amount",
    "currency",
    "transaction_id",
    "original_transaction_id",
    "merchant_reference",
)
_KEY = ["name", "type"]
_COMPARED = ["feed", "position", "amount", "currency", "amount_eur", "business_date"]
# A provider such as Stripe reports a sale in its account's currency, at its own rate, when it is captured.
_MOST_RATE_DIFFERENCE = 0.03
_MOST_DAYS_APART = 7


def of_records(records: DataFrame, rates: DataFrame) -> DataFrame:
    """Keyed candidates, in the columns in which entries have their values. `amount_eur` is an estimate."""
    values = (F.col(f"transaction.{name}") for name in _VALUES)
    amount = F.col("transaction.amount").cast("double")
    euros = F.coalesce(amount / F.col("per_eur"), amount * F.col("applied_rate")).alias("amount_eur")
    readable = fx.with_rate(records.where(F.col("problem").isNull()), rates)
    return readable.select("feed", "position", "business_date", euros, *values)


def _named(rows: DataFrame, name: Column) -> DataFrame:
    sales = rows.where(F.col("type").isin(TRADES) & (F.col("status") == "approved"))
    return sales.withColumn("name", name).where(F.col("name").isNotNull())


def as_shop(rows: DataFrame) -> DataFrame:
    """A row for each `name` by which a provider may refer to it."""
    of_payment = F.when(F.col("type") == "refund", F.col("original_transaction_id"))
    return _named(rows, F.explode(F.array("transaction_id", of_payment)))


def as_provider(rows: DataFrame) -> DataFrame:
    return _named(rows, F.col("merchant_reference"))


def _booked_among(names: DataFrame, booked: DataFrame) -> DataFrame:
    """The standing ones of these named entries that bear one of these names."""
    narrow = booked.select(*_KEY, *_COMPARED, "revision", "entry")
    # Sail holds the left side in memory. A semi-join would have all the books there.
    return entries.standing(names.select("name").distinct().join(narrow, "name", "inner"))


def _is_same_money() -> Column:
    """Whether the shop's and the provider's amounts are equal, or one is a conversion of the other."""
    euros = F.col("shop_amount_eur")
    is_converted = (F.abs(F.col("provider_amount_eur") - euros) <= euros * _MOST_RATE_DIFFERENCE) & (
        F.abs(F.datediff("provider_business_date", "shop_business_date")) <= _MOST_DAYS_APART
    )
    is_equal = F.col("shop_amount") == F.col("provider_amount")
    return F.when(F.col("shop_currency") == F.col("provider_currency"), is_equal).otherwise(is_converted)


def reported_before(
    records: DataFrame,
    by_shops: DataFrame,
    by_providers: DataFrame,
    unlinked: Collection[str],
    linked: Collection[str],
) -> DataFrame:
    """The `position` of each record that repeats another feed's sale, with `advice`.

    `by_shops` and `by_providers` are entries among which that sale is, if it is booked. `unlinked` are the
    feeds that have references and no `settles`, and `linked` those that settle a shop.
    """

    def shop(rows: DataFrame) -> DataFrame:
        return as_shop(rows.where(~F.col("feed").isin(*linked, "")))

    def provider(rows: DataFrame) -> DataFrame:
        return as_provider(rows.where(F.col("feed").isin(*unlinked)))

    def side(new: DataFrame, booked: DataFrame, role: str) -> DataFrame:
        # A booked record came first, whatever its position.
        earlier = booked.withColumns(
            {"position": F.lit(-1).cast("long"), "amount_eur": F.col("amount_eur").cast("double")}
        )
        both = union(undescribed(each, [*_KEY, *_COMPARED]) for each in (new, earlier))
        return both.withColumnsRenamed({name: f"{role}_{name}" for name in _COMPARED} | {"feed": role})

    shops, providers = shop(records), provider(records)
    pairs = side(providers, _booked_among(shops, provider(by_providers)), "provider").join(
        side(shops, _booked_among(providers, shop(by_shops)), "shop"), _KEY, "inner"
    )
    advice = F.concat(
        *(F.lit("feed "), "provider", F.lit(" reports a sale of feed "), "shop"),
        *(F.lit(': set settles = "'), "shop", F.lit('" under [feeds.'), "provider", F.lit("]")),
    )
    later = F.greatest("shop_position", "provider_position").alias("position")
    same_sales = pairs.where((F.col("shop") != F.col("provider")) & _is_same_money())
    found = same_sales.select(later, advice.alias("advice"))
    return found.where(F.col("position") >= 0).groupBy("position").agg(F.min("advice").alias("advice"))


def counted_twice(by_providers: DataFrame, by_shops: DataFrame, shops: Mapping[str, str]) -> DataFrame:
    """The `position` of each standing entry that a provider booked as a sale, and that its shop has too.

    As if `settles` had always been set, the amounts may differ, and a refund goes with its payment.
    """
    shop_of = F.coalesce(*(F.when(F.col("feed") == provider, shop) for provider, shop in shops.items()))
    own = by_providers.where(F.col("feed").isin(*shops) & (F.col("counts_in") == "both"))
    reported = as_provider(entries.standing(own)).select("position", "name", shop_of.alias("shop"))
    sold = as_shop(entries.standing(by_shops.where(F.col("feed").isin(*shops.values()))))
    known = sold.select("name", F.col("feed").alias("shop"))
    return reported.join(known, ["name", "shop"], "inner").select("position").distinct()
