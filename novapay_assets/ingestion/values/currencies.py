"""The ISO 4217 currencies that NOVAPAY accepts, and the normalization of their codes."""

import unicodedata
from functools import cache

from iso4217 import Currency

# These currencies were withdrawn in recent years, but still occur in the books and backfills of those years.
_WITHDRAWN = {532: "ANG", 975: "BGN", 931: "CUC", 191: "HRK", 694: "SLL", 932: "ZWL"}


@cache
def exponents() -> dict[str, int]:
    """Returns each currency's code with the number of decimals of its minor unit.

    Precious metals, XXX and XTS have no minor unit, and are left out.
    """
    current = {each.code: each.exponent for each in Currency if each.exponent is not None}
    return dict.fromkeys(_WITHDRAWN.values(), 2) | current


@cache
def _numeric_codes() -> dict[int, str]:
    return _WITHDRAWN | {each.number: each.code for each in Currency if each.number}


def currency_code(text: str) -> str:
    """Returns the code in capitals, and translates a numeric code such as 978. The result may be unknown."""
    code = "".join(unicodedata.normalize("NFKC", text).upper().split())
    digits = code.removesuffix(".0")
    return _numeric_codes().get(int(digits), code) if digits.isdecimal() and len(digits) <= 3 else code
