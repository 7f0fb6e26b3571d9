"""Stored decimals, as a person reads them."""

from decimal import Decimal


def trimmed(value: Decimal, grouping: str = "") -> str:
    """Formats a decimal with two places, and with any further digits that are not trailing zeros."""
    whole, _, fraction = format(value, f"{grouping}f").partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
