"""Checks a provider's report against its own arithmetic, row by row: gross × rate − fee = net."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.mapping import transactions
from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader.rows import each_distinct, only
from novapay_assets.ingestion.values.currencies import exponents
from novapay_assets.ingestion.values.transaction_types import INCOMING
from novapay_assets.lake.schema import AMOUNT, TEXT

_ZERO = Decimal(0)
_WIDE = pa.decimal256(19, 4)
# The relative error allowed for a stated rate, which may be rounded to as few as six digits.
_RATE_ERROR = 5e-6


def _as_amount(values: pa.Array) -> pa.Array:
    """Rounds the values to the type of an amount. A value that is too large becomes null."""
    rounded = pc.round(values, 4)
    return only(rounded, pc.less(pc.abs(rounded), Decimal(10**14)).fill_null(False)).cast(AMOUNT)


def before_fee(net: pa.Array, fee: pa.Array) -> pa.Array:
    """Returns the gross that a net and its fee imply."""
    return _as_amount(pc.add(net, fee.fill_null(_ZERO)))


def signed(amount: pa.Array, columns: Mapping[str, pa.Array]) -> pa.Array:
    """Makes an amount negative where the money went out, by the row's direction or else by its type."""
    is_in = pc.coalesce(
        pc.equal(columns["direction"], "in"), pc.is_in(columns["type"], pa.array(INCOMING, TEXT))
    )
    return pc.if_else(is_in, amount, pc.negate(amount))


def _is_approved(columns: Mapping[str, pa.Array]) -> pa.Array:
    return pc.not_equal(columns["status"], "declined").fill_null(True)


def settled_amount(columns: Mapping[str, pa.Array], net: pa.Array) -> pa.Array:
    """Returns the amount in the account's currency, before the fee, as the stated net implies it."""
    return signed(before_fee(net, columns["provider_fee"]), columns)


def net_difference(columns: Mapping[str, pa.Array], net: pa.Array, rates: pa.Array) -> pa.Array:
    """Returns the stated net minus the net that the row's other figures give.

    It is null where they agree within rounding, and for a declined row.
    """
    account = pc.coalesce(columns["settled_currency"], columns["currency"])
    is_converted = pc.not_equal(account, columns["currency"]).fill_null(False)
    converted = _as_amount(pc.multiply(columns["amount"].cast(_WIDE), rates.cast(pa.decimal256(28, 18))))
    by_rate = pc.and_(is_converted, converted.is_valid())
    gross = pc.if_else(is_converted, pc.coalesce(converted, columns["settled_amount"]), columns["amount"])
    difference = _as_amount(pc.subtract(before_fee(net, columns["provider_fee"]), signed(gross, columns)))
    unit = each_distinct(account, lambda code: 10.0 ** -exponents().get(code, 2), pa.float64())
    allowed = pc.if_else(by_rate, pc.add(unit, pc.multiply(gross.cast(pa.float64()), _RATE_ERROR)), 0.0)
    is_off = pc.greater(pc.abs(difference).cast(pa.float64()), allowed).fill_null(False)
    return only(difference, pc.and_(is_off, _is_approved(columns)))


class _BalanceRow(NamedTuple):
    transaction_id: str | None
    status: str | None
    net: Decimal | None
    balance: Decimal


def _rows_that_moved_balance(rows: list[_BalanceRow]) -> list[_BalanceRow]:
    """Returns the rows whose balance is the previous row's balance plus their own net."""
    return [row for before, row in pairwise(rows) if row.net and before.balance + row.net == row.balance]


def paid_while_pending(parts: Iterable[Values]) -> list[str]:
    """Returns the ids of the pending transactions that moved the report's running balance."""
    accounts: defaultdict[str | None, list[_BalanceRow]] = defaultdict(list)
    for values in parts:
        read = transactions.read(values)
        account = pc.coalesce(read["settled_currency"], read["currency"])
        net, balance = (values.money(name, currencies=account) for name in ("stated_net", "stated_balance"))
        net = pc.coalesce(net, signed(read["amount"], read))
        columns = (account, read["transaction_id"], read["status"], net, balance)
        for currency, *row in zip(
            *(each.filter(balance.is_valid()).to_pylist() for each in columns), strict=True
        ):
            accounts[currency].append(_BalanceRow(*row))
    # A report lists its rows either oldest or newest first.
    moving = (
        row
        for rows in accounts.values()
        for row in max(_rows_that_moved_balance(rows), _rows_that_moved_balance(rows[::-1]), key=len)
    )
    return sorted({row.transaction_id for row in moving if row.status == "pending" and row.transaction_id})
