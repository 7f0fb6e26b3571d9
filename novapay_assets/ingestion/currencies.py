"""Which codes are money."""

from functools import cache

from iso4217 import Currency

# Withdrawn in recent years, but still in the books and backfills of those years.
_WITHDRAWN = dict.fromkeys(("ANG", "BGN", "CUC", "HRK", "SLL", "ZWL"), 2)


@cache
def exponents() -> dict[str, int]:
    """ISO 4217 money, with the digits of its minor unit. Metals, XXX and XTS have none, and are left out."""
    return _WITHDRAWN | {each.code: each.exponent for each in Currency if each.exponent is not None}
