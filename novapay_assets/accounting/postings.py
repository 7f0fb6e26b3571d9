"""Which accounts an entry, or a payout's arrival, is posted to. A debit is plus, and each adds up to zero."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.pricing import moved
from novapay_assets.ingestion.values.transaction_types import TYPES
from novapay_assets.lake.engine.frames import spark_type
from novapay_assets.lake.schema import EUROS, TOTAL

# Each line of `mart_balances`, with the account that takes its rows' amounts.
_ACCOUNTS = {"payments": "sales", "payouts": "in_transit"}
# An entry's postings are linear in these, so entries that are alike can be added up first.
ALIKE = ("feed", "type", "counts_in", "currency", "settled_currency")
MEASURES = ("moved", "moved_eur", "fee_eur", "fx_difference_eur", "balance_change")


def _leg(
    account: str | Column, euros: Column, money: tuple[str, Column] | None = None, draws: Column | None = None
) -> Column:
    """`money` is a currency and an amount in it. A leg that `draws` pays out of what its account holds."""
    currency, amount = (F.col(money[0]), money[1]) if money else (F.lit("EUR"), F.lit(0))
    return F.struct(
        F.lit(account).alias("account"),
        euros.cast(spark_type(EUROS)).alias("eur"),
        currency.alias("held_in"),
        amount.cast(spark_type(TOTAL)).alias("held"),
        (F.lit(False) if draws is None else draws).alias("draws"),
    )


def _legs(rows: DataFrame, kept: Sequence[str], *legs: Column) -> DataFrame:
    flat = rows.select(*kept, F.explode(F.array(*legs)).alias("leg")).select(*kept, "leg.*")
    return flat.where((F.col("eur") != 0) | (F.col("held") != 0))


def measured(silver: DataFrame) -> DataFrame:
    return silver.withColumns({"moved": moved(F.col("amount")), "moved_eur": moved(F.col("amount_eur"))})


def _own_fee() -> Column:
    """The fee on a row. A fee row's amount is not one."""
    return F.col("fee_eur") + F.when(F.col("type") == "fee", F.col("moved_eur")).otherwise(0)


def of_entries(entries: DataFrame, kept: Sequence[str]) -> DataFrame:
    """`entries` has ALIKE and MEASURES. Gives `kept`, and each leg's columns."""
    kind, counts, euros = F.col("type"), F.col("counts_in"), F.col("moved_eur")
    fee = _own_fee()
    gain, is_shops, is_settlement = F.col("fx_difference_eur"), counts == "sales", counts == "balance"
    lines = {name: _ACCOUNTS.get(each.balance_line, each.balance_line) for name, each in TYPES.items()}
    own = F.coalesce(*(F.when(kind == name, account) for name, account in lines.items()))
    owed = euros + gain - fee
    return _legs(
        entries,
        kept,
        _leg(
            F.when(is_settlement, "unsettled").otherwise(own),
            -euros,
            ("currency", -F.col("moved")),
            is_settlement,
        ),
        _leg("fees", fee),
        _leg("fx_difference", -gain),
        _leg(
            "provider",
            F.when(is_shops, 0).otherwise(owed),
            ("settled_currency", F.col("balance_change")),
            kind == "payout",
        ),
        _leg(
            "unsettled",
            F.when(is_shops, owed).otherwise(0),
            ("currency", F.when(is_shops, F.col("moved")).otherwise(0)),
        ),
    )


def of_handovers(entries: DataFrame, kept: Sequence[str]) -> DataFrame:
    """Leaves entries that counted in the balance too as if they had been a shop's from the start."""
    sold, gain = F.col("moved_eur") - _own_fee(), F.col("fx_difference_eur")
    return _legs(
        entries,
        kept,
        _leg(
            "provider",
            -sold - gain,
            ("settled_currency", -F.col("balance_change")),
            F.col("type") == "payout",
        ),
        _leg("fx_difference", gain),
        _leg("unsettled", sold, ("currency", F.col("moved"))),
    )


def of_arrivals(events: DataFrame, kept: Sequence[str]) -> DataFrame:
    """Of `payout_events`. A foreign line is worth what its payout was, share for share."""
    way, sent, currency = F.col("sign"), F.col("amount_eur"), F.col("bank_currency")
    is_same = currency == F.col("currency")
    share = F.col("bank_amount").cast("double") / F.nullif(F.col("amount").cast("double"), F.lit(0.0))
    got = (
        F.when(currency == "EUR", F.round("bank_amount", 2).cast(spark_type(EUROS)))
        .when(~is_same | (F.col("bank_amount") == F.col("amount")), sent)
        .otherwise(F.round(F.coalesce(share, F.lit(0)) * sent.cast("double"), 2).cast(spark_type(EUROS)))
    )
    return _legs(
        events.where(F.col("status") == "arrived"),
        kept,
        _leg("bank", way * got),
        _leg("in_transit", -way * sent, ("currency", -way * F.col("amount"))),
        _leg(F.when(is_same, "other").otherwise("fx_difference"), way * (sent - got)),
    )
