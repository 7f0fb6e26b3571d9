"""Five rules and four exceptions. A rule routes a record to quarantine; it never drops one."""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F

R01 = "R01_UNKNOWN_CURRENCY"
R02 = "R02_AMOUNT_MISSING"
R03 = "R03_AMOUNT_NEGATIVE"
R04 = "R04_UNKNOWN_MERCHANT"
R05 = "R05_FUTURE_TIMESTAMP"
E01 = "E01_UNREADABLE_RECORD"
E02 = "E02_MISSING_RATE"
E03 = "E03_CONFLICTING_DUPLICATE"
E04 = "E04_EXACT_DUPLICATE"


def is_future() -> Column:
    """Against the file's stored arrival, not the clock: so time alone releases nothing."""
    allowance_for_clocks = F.expr("interval 5 minutes")
    return F.col("transaction.transaction_date") > F.col("arrived_at") + allowance_for_clocks


def broken_rules(currencies: Sequence[str]) -> Column:
    """The codes that a record breaks on its own. E03 and E04 depend on other records: see `routing`.

    Reads `transaction`, `problem` and `arrived_at`, with `merchant_name` and `applied_rate` looked up.
    """
    amount = F.col("transaction.amount")
    # A null is in no list and outside none, so its outcome is stated.
    known_currency = F.coalesce(F.col("transaction.currency").isin(*currencies), F.lit(False))
    conditions = {
        R01: ~known_currency,
        R02: amount.isNull(),
        R03: amount < 0,
        R04: F.col("merchant_name").isNull(),
        R05: is_future(),
        E02: known_currency & F.col("applied_rate").isNull(),
    }
    broken = F.array_compact(F.array(*(F.when(holds, code) for code, holds in conditions.items())))
    return F.when(F.col("problem").isNotNull(), F.array(F.lit(E01))).otherwise(broken)
