"""Formats numbers and names for messages, and values as JSON."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any


def counted(count: int, noun: str, plural: str = "") -> str:
    """Returns a count with its noun, such as "1 file" or "1,200 files"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def quoted(name: str) -> str:
    """Quotes a text as TOML does, so that a setting can be copied from a message."""
    return json.dumps(name, ensure_ascii=False)


def shortened(name: str, most: int = 60) -> str:
    """Shortens a provider's name or value to at most `most` characters."""
    return name if len(name) <= most else f"{name[: most - 1]}…"


def reason_as_shown(signal: str) -> str:
    """Returns a signal's name for people.

    Beside a payment, "blocked" would read as if it had been stopped.
    """
    return "on_block_list" if signal == "blocked" else signal


def trimmed(value: Decimal, grouping: str = "") -> str:
    """Formats a decimal with two places, and with any further digits that are not trailing zeros."""
    whole, _, fraction = format(value, f"{grouping}f").partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def json_value(value: Any) -> Any:
    """Converts a value to types that JSON has. Decimals become exact strings, and times are given in UTC."""
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case Decimal():
            return format(value, "f")
        case datetime():
            return (value.astimezone(UTC) if value.tzinfo else value).isoformat().replace("+00:00", "Z")
        case date():
            return value.isoformat()
        case Mapping():
            return {str(key): json_value(each) for key, each in value.items()}
        case list() | tuple():
            return [json_value(each) for each in value]
        case bytes():
            return value.hex()
    return str(value)


def as_json(value: Any) -> str:
    return json.dumps(json_value(value), ensure_ascii=False)
