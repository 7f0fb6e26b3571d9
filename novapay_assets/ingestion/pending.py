"""Which of a report's pending rows have moved its balance all the same, going by its running balance."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import pyarrow.compute as pc

from novapay_assets.ingestion import arithmetic, transactions
from novapay_assets.ingestion.values import Values


class _Row(NamedTuple):
    transaction_id: str | None
    status: str | None
    net: Decimal | None
    balance: Decimal


def _moving(rows: list[_Row]) -> list[_Row]:
    """Those whose balance is that of the row before, plus their own net."""
    return [row for before, row in pairwise(rows) if row.net and before.balance + row.net == row.balance]


def paid_while_pending(parts: Iterable[Values]) -> list[str]:
    """Their transaction ids."""
    accounts: defaultdict[str | None, list[_Row]] = defaultdict(list)
    for values in parts:
        read = transactions.read(values)
        account = pc.coalesce(read["settled_currency"], read["currency"])
        net, balance = (values.money(name, currencies=account) for name in ("stated_net", "stated_balance"))
        net = pc.coalesce(net, arithmetic.signed(read["amount"], read))
        columns = (account, read["transaction_id"], read["status"], net, balance)
        for currency, *row in zip(
            *(each.filter(balance.is_valid()).to_pylist() for each in columns), strict=True
        ):
            accounts[currency].append(_Row(*row))
    # A report lists its rows either oldest or newest first.
    moving = (row for rows in accounts.values() for row in max(_moving(rows), _moving(rows[::-1]), key=len))
    return sorted({row.transaction_id for row in moving if row.status == "pending" and row.transaction_id})
