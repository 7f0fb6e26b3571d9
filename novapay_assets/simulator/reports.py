"""What the providers' reports have in common."""

import base64
import hashlib
from datetime import date, datetime
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa

# The providers keep their own clock, whatever the home's time zone.
_ZONE = ZoneInfo("Europe/Amsterdam")


class Payout(NamedTuple):
    feed: str
    day: date
    amount: Decimal
    reference: str


class Report(NamedTuple):
    rows: pa.Table
    payout: Payout


def cents(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal("0.01"), ROUND_HALF_UP)


def clock(second: float) -> datetime:
    return datetime.fromtimestamp(second, _ZONE)


def code(subject: str, length: int) -> str:
    """A provider's id for something. It is the same in every report that names it."""
    return base64.b32encode(hashlib.sha256(subject.encode()).digest()).decode()[:length]


def as_table(columns: tuple[str, ...], rows: list[dict[str, object]]) -> pa.Table:
    return pa.table({name: [str(row.get(name, "")) for row in rows] for name in columns})
