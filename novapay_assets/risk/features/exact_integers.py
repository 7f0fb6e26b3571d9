"""Integer arrays that never overflow: 64 bits wide while that is enough, and Python integers beyond."""

from decimal import Decimal

import numpy as np
import pyarrow as pa

_LIMIT = 2**62


def magnitude(values: np.ndarray) -> int:
    """Returns the largest absolute value."""
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))


def with_room(values: np.ndarray, bound: int) -> np.ndarray:
    """Returns the values in a type that can hold results up to `bound`."""
    return values if bound < _LIMIT else values.astype(object)


def narrowed(values: np.ndarray) -> np.ndarray:
    """Returns the values as 64-bit integers, if they all fit."""
    return values.astype(np.int64) if magnitude(values) < _LIMIT else values


def whole(number: int) -> np.ndarray:
    return np.array([number], np.int64 if abs(number) < _LIMIT else object)


def times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return with_room(left, magnitude(left) * magnitude(right)) * right


def plus(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return with_room(left, magnitude(left) + magnitude(right)) + right


def digits(values: pa.Array) -> np.ndarray:
    """Returns decimals as unscaled integers, so that 1.25 gives 125. A null gives 0."""
    plain = values.view(pa.decimal128(values.type.precision, 0))
    low, high = (
        np.frombuffer(plain.buffers()[1], np.int64, 2 * len(plain), 16 * plain.offset).reshape(-1, 2).T
    )
    known = np.asarray(plain.is_valid())
    if ((high == low >> 63) | ~known).all():
        return with_room(narrow := low * known, magnitude(narrow))
    return np.array([int(each or 0) for each in plain.to_pylist()], object)


def decimals(values: np.ndarray, known: np.ndarray, kind: pa.DataType) -> pa.Array:
    """Converts hundredths to decimals with two places, which are null where not `known` or out of range."""
    plain = pa.decimal128(kind.precision, 0)
    if values.dtype == object:
        known = known & (abs(values) < 10**kind.precision)
        return pa.array([Decimal(int(each)) for each in values * known], plain, mask=~known).view(kind)
    return pa.array(values, mask=~known).cast(plain).view(kind)
