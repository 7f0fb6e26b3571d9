"""Five rules and five exceptions. A rule routes a record to quarantine; it never drops one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F

from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.values.transaction_types import REVENUE


class Rule(NamedTuple):
    """Batches name their rules by code, so a rule stays as it is once used. A new condition is a new rule."""

    code: str
    # It is given the batch's known currencies, and reads `transaction`, `arrived_at` and the looked-up
    # `merchant_name`. A null breaks nothing.
    is_broken: Callable[[Sequence[str]], Column]
    cleared_by: str


RULES = (
    Rule(
        "R01_UNKNOWN_CURRENCY",
        lambda currencies: ~_has_currencies_in(currencies),
        "`quarantine fix --set currency=…`, or the feed's `values` setting",
    ),
    Rule(
        "R02_AMOUNT_MISSING",
        lambda _: F.col("transaction.amount").isNull() | _lacks_settled_amount(),
        "`quarantine fix --set amount=…`, or a resend",
    ),
    Rule(
        "R03_AMOUNT_NEGATIVE",
        lambda _: F.least("transaction.amount", "transaction.settled_amount") < 0,
        "`quarantine fix` with amount and type, or the feed's `negative_is_refund` setting",
    ),
    Rule(
        "R04_UNKNOWN_MERCHANT",
        lambda _: F.col("merchant_name").isNull() & F.col("transaction.type").isin(REVENUE),
        "the merchant in landing/merchants, or `quarantine fix --set merchant_name=…`",
    ),
    Rule(
        "R05_FUTURE_TIMESTAMP",
        lambda _: is_future(),
        "`quarantine accept`, or `quarantine fix --set transaction_date=…`",
    ),
)
CODES = [rule.code for rule in RULES]
R01, R02, R03, R04, R05 = CODES[:5]

E01 = "E01_UNREADABLE_RECORD"
E02 = "E02_MISSING_RATE"
E03 = "E03_CONFLICTING_DUPLICATE"
E04 = "E04_EXACT_DUPLICATE"
E05 = "E05_SALE_IN_ANOTHER_FEED"
CLEARED_BY = {rule.code: rule.cleared_by for rule in RULES} | {
    E01: "`quarantine fix` with what could not be read, or the feed's settings",
    E02: "that day's rate in landing/fx",
    E03: "`quarantine accept` to replace the booking, or `quarantine write-off` to keep it",
    E05: "the provider's `settles` setting: the shop's feed, or \"\" if they are separate sales",
}


def _has_currencies_in(currencies: Sequence[str]) -> Column:
    # A null is in no list and outside none, so its outcome is stated.
    own, settled = (
        F.col(f"transaction.{name}").isin(*currencies) for name in ("currency", "settled_currency")
    )
    return F.coalesce(own, F.lit(False)) & F.coalesce(settled, F.lit(True))


def _lacks_settled_amount() -> Column:
    is_converted = F.col("transaction.settled_currency") != F.col("transaction.currency")
    return is_converted & F.col("transaction.settled_amount").isNull()


def is_future() -> Column:
    """Against the file's stored arrival, not the clock: so time alone releases nothing."""
    allowance_for_clocks = F.expr("interval 5 minutes")
    return F.col("transaction.transaction_date") > F.col("arrived_at") + allowance_for_clocks


def broken_rules(currencies: Sequence[str], in_force: Sequence[str]) -> Column:
    """The codes that a record breaks on its own. E03 and E04 depend on other records: see `routing`."""
    if lost := [code for code in in_force if code not in CODES]:
        raise NovapayError(
            f"A batch ran under {', '.join(lost)}, which books/rules.py does not declare, so it cannot be "
            "judged. Use a version that has that rule."
        )
    conditions = {rule.code: rule.is_broken(currencies) for rule in RULES if rule.code in in_force}
    lacks_rate = F.col("applied_rate").isNull() | F.col("settled_rate").isNull()
    conditions[E02] = _has_currencies_in(currencies) & lacks_rate
    conditions[E05] = F.col("advice").isNotNull()
    broken = F.array_compact(F.array(*(F.when(holds, code) for code, holds in conditions.items())))
    return F.when(F.col("problem").isNotNull(), F.array(F.lit(E01))).otherwise(broken)
