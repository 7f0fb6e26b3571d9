"""An entry's money: the rates of its two currencies, and its effects on the books and on the balance."""

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import defaults
from novapay_assets.books.tables import SILVER
from novapay_assets.ingestion.values.transaction_types import REVENUE, TRADES, TYPES, UNPAID
from novapay_assets.lake.engine.frames import spark_type
from novapay_assets.reference import fx, money
from novapay_assets.settings import Fx

# The columns of a quote, each with its name where the quote is of the settled currency.
QUOTES = {"applied_rate": "settled_rate", "per_eur": "settled_per_eur", "rate_date": "settled_rate_date"}


def rates_for(records: DataFrame, quotes: DataFrame, settings: Fx) -> DataFrame:
    """The quotes that book the records' `currency` and `settled_currency` on their `business_date`."""
    pairs = records.select("currency", "settled_currency", "business_date").distinct()
    needs = pairs.select(
        F.explode(F.array("currency", "settled_currency")).alias("currency"), "business_date"
    )
    return fx.booking_rates(needs, quotes, settings)


def with_quotes(records: DataFrame, rates: DataFrame) -> DataFrame:
    """Adds both sets of QUOTES. They are null where there is no rate."""
    renamed = rates.withColumnsRenamed({"currency": "settled_currency", **QUOTES})
    both = fx.with_rate(fx.with_rate(records, rates), renamed, "settled_currency", "settled_rate")
    is_own = F.col("settled_currency").isNull()
    return both.withColumns(
        {settled: F.when(is_own, F.col(own)).otherwise(F.col(settled)) for own, settled in QUOTES.items()}
    )


def counts_in(shops: Mapping[str, str]) -> Column:
    """A sale that a shop and its provider both report counts once in the sales, and once in the balance."""
    if not shops:
        return F.lit("both")
    feed = F.col("feed")
    return (
        F.when(feed.isin(*shops.values()), "sales")
        .when(feed.isin(*shops) & F.col("type").isin(TRADES), "balance")
        .otherwise("both")
    )


def moved(amount: Column) -> Column:
    """Plus when it comes in. A declined or a pending row moves none of it."""
    return F.when(F.col("status").isin(UNPAID), 0).when(F.col("direction") == "in", amount).otherwise(-amount)


def priced(quoted: DataFrame) -> DataFrame:
    """Adds the euros and the effects. An undeclared type has no `net_eur`, so reconciliation stops at it."""
    settled = ("settled_rate", "settled_per_eur")
    converted = money.with_euros(
        quoted,
        amount_eur=("amount", "applied_rate", "per_eur"),
        settled_eur=("settled_amount", *settled),
        provider_fee_eur=("provider_fee", *settled),
    ).withColumns(defaults.filled(F.col))
    kind, counts, moved_eur = F.col("type"), F.col("counts_in"), moved(F.col("amount_eur"))
    is_revenue = kind.isin(REVENUE) & (counts != "balance")
    gain = moved(F.coalesce("settled_eur", "amount_eur")) - moved_eur
    effects = {
        "net_eur": F.when(is_revenue, moved_eur).when(kind.isin(*TYPES), 0),
        "fee_eur": F.coalesce("provider_fee_eur", F.lit(0)) - F.when(kind == "fee", moved_eur).otherwise(0),
        "fx_difference_eur": F.when(counts == "sales", 0).otherwise(gain),
        "balance_change": F.when(counts == "sales", 0).otherwise(
            moved(F.col("settled_amount")) - F.col("provider_fee")
        ),
    }
    return converted.withColumns(
        {name: value.cast(spark_type(SILVER.schema.field(name).type)) for name, value in effects.items()}
    )
