"""Whole numbers that never overflow: 64 bits wide while that is enough, and Python's own beyond."""

from decimal import Decimal

import numpy as np
import pyarrow as pa

_ROOM = 2**62


def magnitude(values: np.ndarray) -> int:
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))


def with_room(values: np.ndarray, bound: int) -> np.ndarray:
    """The values, in a type that holds results up to `bound`."""
    return values if bound < _ROOM else values.astype(object)


def narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64) if magnitude(values) < _ROOM else values


def whole(number: int) -> np.ndarray:
    return np.array([number], np.int64 if abs(number) < _ROOM else object)


def times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return with_room(left, magnitude(left) * magnitude(right)) * right


def plus(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return with_room(left, magnitude(left) + magnitude(right)) + right


def digits(values: pa.Array) -> np.ndarray:
    """Decimals without their points: those with two places, as hundredths. A null gives 0."""
    plain = values.view(pa.decimal128(values.type.precision, 0))
    low, high = (
        np.frombuffer(plain.buffers()[1], np.int64, 2 * len(plain), 16 * plain.offset).reshape(-1, 2).T
    )
    known = np.asarray(plain.is_valid())
    if ((high == low >> 63) | ~known).all():
        return with_room(narrow := low * known, magnitude(narrow))
    return np.array([int(each or 0) for each in plain.to_pylist()], object)


def decimals(values: np.ndarray, known: np.ndarray, kind: pa.DataType) -> pa.Array:
    """Hundredths, as decimals with two places. They are null where not `known`, or past the type's range."""
    plain = pa.decimal128(kind.precision, 0)
    if values.dtype == object:
        known = known & (abs(values) < 10**kind.precision)
        return pa.array([Decimal(int(each)) for each in values * known], plain, mask=~known).view(kind)
    return pa.array(values, mask=~known).cast(plain).view(kind)
