"""The types of transaction. A record of any other type is held with E01."""

from typing import NamedTuple


class TransactionType(NamedTuple):
    """None of this changes once a batch has used it."""

    # Where the file states none.
    direction: str
    # The column of `mart_balances` that has its amount.
    balance_line: str
    # Whether its amount counts in `net_eur`. It then needs a merchant.
    is_revenue: bool = False
    # Whether a customer made it at a shop. It is then scored, and counts among the `transactions`.
    is_trade: bool = False


TYPES = {
    "payment": TransactionType("in", "payments", is_revenue=True, is_trade=True),
    "refund": TransactionType("out", "refunds", is_revenue=True, is_trade=True),
    "chargeback": TransactionType("out", "chargebacks", is_revenue=True),
    "fee": TransactionType("out", "fees"),
    "other": TransactionType("out", "other"),
    "payout": TransactionType("out", "payouts"),
}
REVENUE = [name for name, each in TYPES.items() if each.is_revenue]
TRADES = [name for name, each in TYPES.items() if each.is_trade]
# The statuses of a row whose amount has not moved.
UNPAID = ["declined", "pending"]
INCOMING = [name for name, each in TYPES.items() if each.direction == "in"]
