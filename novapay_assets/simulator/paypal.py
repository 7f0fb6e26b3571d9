"""Simulates the daily activity download of a small PayPal account."""

from datetime import date
from decimal import Decimal

import numpy as np

from novapay_assets.simulator.reports import (
    Payout,
    Report,
    as_table,
    provider_id,
    provider_time,
    round_to_cents,
)
from novapay_assets.simulator.world import World

FEED = "paypal"
_COLUMNS = (
    *("Date", "Time", "TimeZone", "Name", "Type", "Status", "Currency", "Gross", "Fee", "Net"),
    *("Transaction ID", "Reference Txn ID", "Invoice Number", "Balance", "Balance Impact"),
)
# A nightly withdrawal leaves this balance. Balances therefore link up, whichever days and worlds share a
# home.
_DAILY_BALANCE = Decimal("250.00")
_FEE_SHARE, _FEE_FIXED = Decimal("0.029"), Decimal("0.35")


def activity(world: World, day: date) -> Report:
    """Returns the day's report: sales, an evening refund of the first sale, and then a withdrawal."""
    rng = world.rng("paypal", day.toordinal())
    start, end = world.day_bounds(day)
    rows: list[dict[str, object]] = []
    balance = _DAILY_BALANCE

    def add(kind: str, second: int, gross: Decimal, fee: Decimal, details: dict[str, object]) -> str:
        nonlocal balance
        balance += gross + fee
        at, transaction_id = provider_time(second), provider_id(f"paypal {world.tag} {day} {len(rows)}", 17)
        rows.append(
            {
                "Date": at.date(),  # An ISO date is unambiguous, so the feed needs no setting.
                "Time": at.time(),
                "TimeZone": at.tzname(),
                "Type": kind,
                "Status": "Completed",
                "Currency": "EUR",
                "Gross": gross,
                "Fee": fee,
                "Net": gross + fee,
                "Transaction ID": transaction_id,
                "Balance": balance,
                "Balance Impact": "Credit" if gross > 0 else "Debit",
                **details,
            }
        )
        return transaction_id

    sales = []
    seconds = np.sort(rng.integers(start + 7 * 3600, end - 2 * 3600, max(4, world.per_day // 2000)))
    for number, second in enumerate(seconds, 1):
        gross = Decimal(int(rng.integers(900, 9000))).scaleb(-2)
        order: dict[str, object] = {
            "Name": f"Customer {rng.integers(world.customers)}",
            "Invoice Number": f"{world.tag}-{day:%Y%m%d}n{number}",
        }
        sale = add(
            "Express Checkout Payment", second, gross, -round_to_cents(gross * _FEE_SHARE + _FEE_FIXED), order
        )
        sales.append((gross, order | {"Reference Txn ID": sale}))

    no_fee, (gross, order) = Decimal("0.00"), sales[0]
    add("Payment Refund", end - 3600, -gross, no_fee, order)
    amount = balance - _DAILY_BALANCE
    withdrawal = add("General Withdrawal", end - 600, -amount, no_fee, {})
    return Report(as_table(_COLUMNS, rows), Payout(FEED, day, amount, withdrawal))
