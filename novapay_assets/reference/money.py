"""Exact conversion to euros.

Arrow does the arithmetic, in 76 digits. The engines stop at 38, where Spark rounds a second time and Sail
truncates, and either can move a cent.
"""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from novapay_assets.lake.engine.frames import with_arrow_columns
from novapay_assets.lake.schema import EUROS, RATE, TOTAL


def _wide(values: pa.Array) -> pa.Array:
    return values.cast(pa.decimal256(values.type.precision, values.type.scale))


def _rounded(values: pa.Array, kind: pa.DataType) -> pa.Array:
    # Arrow's quotients are cut, never rounded, well past these digits: so this is the one rounding.
    return pc.round(values, kind.scale, "half_towards_infinity").cast(kind)


def euros(amount: pa.Array, rate: pa.Array, per_eur: pa.Array) -> pa.Array:
    """By the quote as published: `per_eur` where there is one, else `rate`. Half a cent goes away from 0."""
    if amount.null_count == len(amount):
        return pa.nulls(len(amount), EUROS)
    by_rate = pc.if_else(per_eur.is_null(), rate, None)
    # Most amounts are in euros already, and need no wide arithmetic.
    is_par = pc.equal(by_rate, pa.scalar(1, RATE))
    same = _rounded(pc.if_else(is_par, amount, None).cast(TOTAL), EUROS)
    multiplied = _rounded(pc.multiply(_wide(amount), _wide(pc.if_else(is_par, None, by_rate))), EUROS)
    return pc.coalesce(same, _rounded(pc.divide(_wide(amount), _wide(per_eur)), EUROS), multiplied)


def with_euros(priced: DataFrame, **conversions: tuple[str, str, str]) -> DataFrame:
    """Adds each of these columns, given the names of its amount, its rate and its `per_eur`."""
    return with_arrow_columns(
        priced,
        [pa.field(name, EUROS) for name in conversions],
        lambda rows: [euros(*(rows[name] for name in names)) for names in conversions.values()],
    )


def with_amount_eur(priced: DataFrame) -> DataFrame:
    return with_euros(priced, amount_eur=("amount", "applied_rate", "per_eur"))


def with_inverse(quotes: DataFrame) -> DataFrame:
    """Adds `inverse`: 1 ÷ `per_eur`. It is for reading; no amount is computed from it."""
    # A quotient has as many decimals as its dividend, and some more.
    one = pa.scalar(1, pa.decimal256(RATE.scale + 1, RATE.scale))
    return with_arrow_columns(
        quotes,
        [pa.field("inverse", RATE)],
        lambda rows: [_rounded(pc.divide(one, _wide(rows["per_eur"])), RATE)],
    )
