"""Formats numbers and names for messages."""

import json
from decimal import Decimal


def counted(count: int, noun: str, plural: str = "") -> str:
    """Returns a count with its noun, such as "1 file" or "1,200 files"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def quoted(name: str) -> str:
    """Quotes a text as TOML does, so that a setting can be copied from a message."""
    return json.dumps(name, ensure_ascii=False)


def shortened(name: str, most: int = 60) -> str:
    """Shortens a provider's name or value to at most `most` characters."""
    return name if len(name) <= most else f"{name[: most - 1]}…"


def trimmed(value: Decimal, grouping: str = "") -> str:
    """Formats a decimal with two places, and with any further digits that are not trailing zeros."""
    whole, _, fraction = format(value, f"{grouping}f").partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
