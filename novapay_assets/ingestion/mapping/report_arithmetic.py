"""Checks a provider's report against its own arithmetic, row by row: gross × rate − fee = net."""

from collections.abc import Mapping
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.values.currencies import exponents
from novapay_assets.ingestion.values.texts import keep_where, map_distinct
from novapay_assets.ingestion.values.transaction_types import INCOMING
from novapay_assets.lake.schema import AMOUNT, TEXT

_ZERO = Decimal(0)
_WIDE = pa.decimal256(19, 4)
# The relative error allowed for a stated rate, which may be rounded to as few as six digits.
_RATE_ERROR = 5e-6


def _as_amount(values: pa.Array) -> pa.Array:
    """Rounds the values to the type of an amount. A value that is too large becomes null."""
    rounded = pc.round(values, 4)
    return keep_where(rounded, pc.less(pc.abs(rounded), Decimal(10**14)).fill_null(False)).cast(AMOUNT)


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
    unit = map_distinct(account, lambda code: 10.0 ** -exponents().get(code, 2), pa.float64())
    allowed = pc.if_else(by_rate, pc.add(unit, pc.multiply(gross.cast(pa.float64()), _RATE_ERROR)), 0.0)
    is_off = pc.greater(pc.abs(difference).cast(pa.float64()), allowed).fill_null(False)
    return keep_where(difference, pc.and_(is_off, _is_approved(columns)))
