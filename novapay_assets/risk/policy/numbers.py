"""A condition's arithmetic, on columns of exact fractions."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.risk.features import exact_integers

# What `cast(... as decimal)` reads. Both Python and Arrow take this pattern.
AS_TEXT = r"^[+-]?([0-9]{1,18}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][+-]?[0-2]?[0-9])?$"


class Number(NamedTuple):
    """A column of fractions, `above` over `below`. `below` is positive, or 0 where the value is null."""

    above: np.ndarray
    below: np.ndarray


def of(values: pa.Array) -> Number:
    known = np.asarray(values.is_valid()).astype(np.int64)
    if pa.types.is_decimal(values.type):
        return Number(exact_integers.digits(values), known * 10**values.type.scale)
    return Number(values.cast(pa.int64()).fill_null(0).to_numpy(), known)


def read(texts: pa.Array) -> Number:
    """A text that is no number gives null."""
    coded = pc.utf8_trim_whitespace(texts).fill_null("").dictionary_encode()
    ratios = [
        Fraction(text).as_integer_ratio() if re.fullmatch(AS_TEXT, text) else (0, 0)
        for text in coded.dictionary.to_pylist()
    ]
    parts = exact_integers.narrowed(np.array(ratios, object).reshape(-1, 2))
    return Number(*parts[coded.indices.to_numpy()].T)


def as_text(number: Number) -> pa.Array:
    """Equal numbers give equal texts."""
    divisor = np.maximum(np.gcd(number.above, number.below), 1)
    above, below = (pa.array((part // divisor).astype(str), mask=number.below == 0) for part in number)
    return pc.if_else(pc.equal(below, "1"), above, pc.binary_join_element_wise(above, below, "/"))


def add(left: Number, right: Number) -> Number:
    above = exact_integers.plus(
        exact_integers.times(left.above, right.below), exact_integers.times(right.above, left.below)
    )
    return Number(above, exact_integers.times(left.below, right.below))


def subtract(left: Number, right: Number) -> Number:
    return add(left, negate(right))


def multiply(left: Number, right: Number) -> Number:
    return Number(
        exact_integers.times(left.above, right.above), exact_integers.times(left.below, right.below)
    )


def divide(left: Number, right: Number) -> Number:
    """The quotient, which is null where `right` is zero."""
    inverse = Number(
        np.where(right.above < 0, -right.below, right.below), abs(right.above) * (right.below > 0)
    )
    return multiply(left, inverse)


def floor(number: Number) -> Number:
    known = (number.below > 0).astype(np.int64)
    return Number(number.above // np.where(known, number.below, 1), known)


def _by_size(cut: Callable[[Number], Number], number: Number) -> Number:
    """Applies `cut` to the absolute value and restores the sign, so that -2.5 rounds as 2.5 does."""
    size = cut(Number(abs(number.above), number.below))
    return Number(np.where(number.above < 0, -size.above, size.above), size.below)


def remainder(left: Number, right: Number) -> Number:
    return subtract(left, multiply(_by_size(floor, divide(left, right)), right))


def constant(value: Fraction | int, count: int) -> Number:
    return Number(*(exact_integers.whole(part).repeat(count) for part in value.as_integer_ratio()))


def rounded(number: Number, places: int) -> Number:
    half, unit = (constant(each, len(number.above)) for each in (Fraction(1, 2), Fraction(10) ** -places))
    return multiply(_by_size(lambda size: floor(add(size, half)), divide(number, unit)), unit)


def hundredths(number: Number) -> np.ndarray:
    """Rounded half away from zero. Most numbers are euros, and need no rounding."""
    if ((number.below == 100) | (number.below == 0)).all():
        return number.above
    return rounded(multiply(number, constant(100, len(number.above))), 0).above


def negate(number: Number) -> Number:
    return Number(-number.above, number.below)
