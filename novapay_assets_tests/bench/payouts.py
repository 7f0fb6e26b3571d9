"""Generates daily payouts to 1,000 merchants, and the bank statement in which they arrive two days later."""

import random
from datetime import date, timedelta

MERCHANTS = 1000


def files(first, days):
    """Returns both files. A tenth of the merchants get the same amount, and half the lines name no payout."""
    payouts, lines = (
        ["transaction_id,type,amount,currency,transaction_date"],
        ["account,booking_date,amount,currency,text"],
    )
    for number in range(first, first + days):
        day, pick = date(2024, 1, 1) + timedelta(number), random.Random(number)
        for merchant in range(MERCHANTS):
            id, amount = f"po_{number}_{merchant}", pick.randrange(1000, 10**6) / 100 if merchant % 10 else 50
            payouts.append(f"{id},payout,{amount},EUR,{day}")
            lines.append(
                f"A{merchant},{day + timedelta(2)},{amount},EUR,{id if pick.random() < 0.5 else 'transfer'}"
            )
    return {
        f"transactions/{first}.csv": "\n".join([*payouts, ""]),
        f"bank/{first}.csv": "\n".join([*lines, ""]),
    }
