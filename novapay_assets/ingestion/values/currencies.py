"""Which codes are money."""

import unicodedata
from functools import cache

from iso4217 import Currency

# Withdrawn in recent years, but still in the books and backfills of those years.
_WITHDRAWN = {532: "ANG", 975: "BGN", 931: "CUC", 191: "HRK", 694: "SLL", 932: "ZWL"}


@cache
def exponents() -> dict[str, int]:
    """ISO 4217 money, with the digits of its minor unit. Metals, XXX and XTS have none, and are left out."""
    current = {each.code: each.exponent for each in Currency if each.exponent is not None}
    return dict.fromkeys(_WITHDRAWN.values(), 2) | current


@cache
def _numeric_codes() -> dict[int, str]:
    return _WITHDRAWN | {each.number: each.code for each in Currency if each.number}


def currency_code(text: str) -> str:
    code = "".join(unicodedata.normalize("NFKC", text).upper().split())
    digits = code.removesuffix(".0")
    return _numeric_codes().get(int(digits), code) if digits.isdecimal() and len(digits) <= 3 else code
