"""The posting rules: which accounts an entry, a reclassification or a payout's arrival is posted to.

Each function expands a row into its legs, one for each account. A debit is positive, and a row's legs add up
to zero. The result has the row's `kept` columns and the columns of `_leg`.
"""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.pricing import signed_movement
from novapay_assets.ingestion.values.transaction_types import TYPES
from novapay_assets.lake.engine.frames import spark_type
from novapay_assets.lake.schema import EUROS, TOTAL

# A line of `mart_balances` is posted to the account of the same name, except for these.
_ACCOUNTS = {"payments": "sales", "payouts": "in_transit"}
# Entries that agree in GROUP_COLUMNS post to the same accounts, and their postings are linear in MEASURES.
# Such entries can therefore be summed before they are posted.
GROUP_COLUMNS = ("feed", "type", "counts_in", "currency", "settled_currency")
MEASURES = ("moved", "moved_eur", "fee_eur", "fx_difference_eur", "balance_change")


def _leg(
    account: str | Column,
    euros: Column,
    native: tuple[str, Column] | None = None,
    is_withdrawal: Column | None = None,
) -> Column:
    """Returns one posting to an account.

    `native` is the name of a currency column and the amount in that currency. `is_withdrawal` marks a leg
    that pays out of the account's balance. `conversions.py` needs both to compute exchange gains and losses.
    """
    currency, amount = (F.col(native[0]), native[1]) if native else (F.lit("EUR"), F.lit(0))
    return F.struct(
        F.lit(account).alias("account"),
        euros.cast(spark_type(EUROS)).alias("eur"),
        currency.alias("native_currency"),
        amount.cast(spark_type(TOTAL)).alias("native_amount"),
        (F.lit(False) if is_withdrawal is None else is_withdrawal).alias("is_withdrawal"),
    )


def _legs(rows: DataFrame, kept: Sequence[str], *legs: Column) -> DataFrame:
    """Returns a row for each leg that is not zero."""
    flat = rows.select(*kept, F.explode(F.array(*legs)).alias("leg")).select(*kept, "leg.*")
    return flat.where((F.col("eur") != 0) | (F.col("native_amount") != 0))


def with_signed_amounts(silver: DataFrame) -> DataFrame:
    """Adds `moved` and `moved_eur`: the entry's amounts, signed by direction, or 0 if it moves no money."""
    return silver.withColumns(
        {"moved": signed_movement(F.col("amount")), "moved_eur": signed_movement(F.col("amount_eur"))}
    )


def _fee_on_entry() -> Column:
    """Returns the fee charged on an entry, in euros. The amount of an entry of type `fee` is not included."""
    return F.col("fee_eur") + F.when(F.col("type") == "fee", F.col("moved_eur")).otherwise(0)


def for_entries(entries: DataFrame, kept: Sequence[str]) -> DataFrame:
    """Returns the postings of silver entries, which need GROUP_COLUMNS and MEASURES."""
    kind, counts, euros = F.col("type"), F.col("counts_in"), F.col("moved_eur")
    fee = _fee_on_entry()
    gain, is_shop_sale, is_settlement = F.col("fx_difference_eur"), counts == "sales", counts == "balance"
    accounts = {name: _ACCOUNTS.get(each.balance_line, each.balance_line) for name, each in TYPES.items()}
    type_account = F.coalesce(*(F.when(kind == name, account) for name, account in accounts.items()))
    owed = euros + gain - fee
    return _legs(
        entries,
        kept,
        _leg(
            F.when(is_settlement, "unsettled").otherwise(type_account),
            -euros,
            ("currency", -F.col("moved")),
            is_settlement,
        ),
        _leg("fees", fee),
        _leg("fx_difference", -gain),
        _leg(
            "provider",
            F.when(is_shop_sale, 0).otherwise(owed),
            ("settled_currency", F.col("balance_change")),
            kind == "payout",
        ),
        _leg(
            "unsettled",
            F.when(is_shop_sale, owed).otherwise(0),
            ("currency", F.when(is_shop_sale, F.col("moved")).otherwise(0)),
        ),
    )


def for_reclassifications(entries: DataFrame, kept: Sequence[str]) -> DataFrame:
    """Returns the postings that move entries from `provider` to `unsettled`.

    The entries then have the same net postings as if their feed had been a shop from the start.
    """
    sold, gain = F.col("moved_eur") - _fee_on_entry(), F.col("fx_difference_eur")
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


def for_arrivals(events: DataFrame, kept: Sequence[str]) -> DataFrame:
    """Returns the postings of the `payout_events` in which a payout reaches the bank, or that is undone.

    A bank line in the payout's own foreign currency is valued at the payout's rate. One in another foreign
    currency is given the payout's euro value.
    """
    sign, sent, currency = F.col("sign"), F.col("amount_eur"), F.col("bank_currency")
    is_same_currency = currency == F.col("currency")
    share = F.col("bank_amount").cast("double") / F.nullif(F.col("amount").cast("double"), F.lit(0.0))
    received = (
        F.when(currency == "EUR", F.round("bank_amount", 2).cast(spark_type(EUROS)))
        .when(~is_same_currency | (F.col("bank_amount") == F.col("amount")), sent)
        .otherwise(F.round(F.coalesce(share, F.lit(0)) * sent.cast("double"), 2).cast(spark_type(EUROS)))
    )
    return _legs(
        events.where(F.col("status") == "arrived"),
        kept,
        _leg("bank", sign * received),
        _leg("in_transit", -sign * sent, ("currency", -sign * F.col("amount"))),
        _leg(F.when(is_same_currency, "other").otherwise("fx_difference"), sign * (sent - received)),
    )
