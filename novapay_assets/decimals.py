"""Stored decimals, as a person reads them."""

from decimal import Decimal


def trimmed(value: Decimal, grouping: str = "") -> str:
    """With the cents, and every further digit that is not padding."""
    whole, _, fraction = format(value, f"{grouping}f").partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
