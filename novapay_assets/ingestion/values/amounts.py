"""Parses amounts and rates as people write them. A number is read exactly, or not at all."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.reader.rows import each_distinct, matches, only
from novapay_assets.ingestion.values.currencies import exponents
from novapay_assets.lake.schema import AMOUNT, RATE, TEXT

# A decimal context with enough precision that arithmetic on amounts never rounds.
EXACT = Context(prec=200, rounding=ROUND_HALF_UP, Emax=10**6, Emin=-(10**6))
# In 1,234 or 1.234, the mark could be either a thousands separator or a decimal mark.
DOUBTFUL = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
# A fast filter for the cells that may hold such a number, whatever text surrounds it.
MAYBE_DOUBTFUL = r"[.,][0-9]{3}(?:[^0-9]|$)|[０-９]"

_DOLLARS = (
    "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU BRL DOP CUP BBD BMD BND BSD BZD FJD GYD JMD KYD LRD "
    "NAD SBD SRD TTD XCD"
)
# Each currency symbol, in capitals, with the currencies that it can stand for.
_SYMBOLS = {
    "€": "EUR", "EURO": "EUR", "EUROS": "EUR", "£": "GBP EGP GIP FKP SHP", "¥": "JPY CNY", "$": _DOLLARS,
    "US$": "USD", "$US": "USD", "C$": "CAD", "CA$": "CAD", "$CA": "CAD", "A$": "AUD", "AU$": "AUD",
    "NZ$": "NZD", "HK$": "HKD", "S$": "SGD", "R$": "BRL", "MX$": "MXN", "NT$": "TWD", "CN¥": "CNY",
    "JP¥": "JPY", "円": "JPY", "元": "CNY TWD", "₹": "INR", "₩": "KRW", "₺": "TRY", "TL": "TRY", "₽": "RUB",
    "₪": "ILS", "₱": "PHP", "฿": "THB", "₫": "VND", "₴": "UAH", "₦": "NGN", "ZŁ": "PLN", "KČ": "CZK",
    "FT": "HUF", "LEI": "RON", "KR": "SEK NOK DKK ISK", "FR": "CHF", "RP": "IDR", "RM": "MYR",
    "R": "ZAR", "DH": "MAD AED", "FCFA": "XOF XAF",
}  # fmt: skip
_SYMBOL = r"(?:[^\d\s.,()+'-]{1,5}\.??)"
_NUMBER = re.compile(
    rf"(?P<before>[-+(]?) ?(?P<first>{_SYMBOL})? ?(?P<inner>[-+(]?) ?"
    r"(?P<digits>[0-9](?:[0-9.,' ]*[0-9])?[.,]?|[.,][0-9]+)(?P<power>E[-+]?[0-9]{1,4})?"
    rf" ?(?P<closed>[-)]?) ?(?P<last>{_SYMBOL})? ?(?P<after>[-)]?)"
)
# Digits in groups of three, or in India's groups of two before a last group of three.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([., '])(?:[0-9]{3}\1)*[0-9]{3}|[1-9][0-9]?(,)(?:[0-9]{2},)+[0-9]{3}")
# DR and CR, with which banks mark a debit or a credit. The currencies IDR and SCR must not match.
_DEBIT_CREDIT = re.compile(r"^(DR|CR)\.? ?(?=[^A-Z])|(?<=[^A-Z]) ?(DR|CR)\.?$")
MARKED_DEBIT, MARKED_CREDIT = (rf"(?i:^{mark}[^a-z]|[^a-z]{mark}\.?$)" for mark in ("dr", "cr"))
_TYPOGRAPHY = str.maketrans("−–’", "--'")


class Written(NamedTuple):
    """A number as it was written, before its column's decimal mark is known."""

    # If the number is ambiguous, this takes its mark as a decimal mark.
    value: Decimal
    # The decimal mark that the text shows or implies.
    mark: str | None
    doubtful: bool
    # The currency symbol or code next to the number.
    symbol: str | None

    def under(self, decimal: str | None) -> Decimal | None:
        """Returns the value under a column's decimal mark, or None if it needs one and none is known."""
        if not self.doubtful or decimal == self.mark:
            return self.value
        return self.value.scaleb(3, EXACT) if decimal else None


def _split(digits: str) -> tuple[str, str | None] | None:
    """Returns the digits with a decimal point and no separators, and the decimal mark that they imply.

    Returns None if the digits are not grouped in any valid way.
    """
    if digits.isdigit():
        return digits, None
    at = max(digits.rfind("."), digits.rfind(","))
    if at >= 0 and digits.count(digits[at]) == 1:
        whole, fraction = digits[:at], digits[at + 1 :]
        mark: str | None = digits[at]
    else:
        whole, fraction = digits, ""
        mark = None if at < 0 else {".": ",", ",": "."}[digits[at]]
    if (whole and not whole.isdigit() and not _GROUPED.fullmatch(whole)) or re.search(r"\D", fraction):
        return None
    return re.sub(r"\D", "", whole) + "." + fraction, mark


def parse(text: str) -> Written | None:
    """Parses one number with its sign and currency symbol. Returns None if the text is not one number."""
    if len(text) > 120:
        return None
    if not text.isascii():
        # NFKC would make 10² into 102.
        if any(unicodedata.category(c) == "No" for c in text):
            return None
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    text = text.strip().upper()
    side = _DEBIT_CREDIT.search(text) if "R" in text else None
    found = _NUMBER.fullmatch(_DEBIT_CREDIT.sub("", text, count=1).strip() if side else text)
    if not found or (found["first"] and found["last"]) or not (split := _split(found["digits"])):
        return None
    sign_marks = "".join(found.group("before", "inner", "closed", "after"))
    # "12.-" is twelve and no cents.
    if found["digits"][-1] in ".," and found["closed"] == "-":
        sign_marks = found["before"] + found["inner"] + found["after"]
    symbol = (found["first"] or found["last"] or "").rstrip(".") or None
    if sign_marks not in ("", "+", "-", "()") or (
        symbol and symbol not in _SYMBOLS and symbol not in exponents()
    ):
        return None
    # In "Fr.50", the point may end the currency symbol or start the number.
    if found["first"] and found["first"][-1].isalpha() and found["digits"][0] == ".":
        return None
    is_negative = sign_marks in ("-", "()")
    if side and is_negative and "CR" in side[0]:
        return None
    is_negative |= bool(side and "DR" in side[0])
    value = Decimal("-" * is_negative + split[0] + (found["power"] or ""))
    doubtful = not found["power"] and DOUBTFUL.fullmatch(found["digits"]) is not None
    return Written(value, split[1], doubtful, symbol)


class Marks(NamedTuple):
    """What is known about a column's decimal mark."""

    decimal: str | None
    # Whether the column holds typed numbers. A lone point is then a decimal point, whatever its texts use.
    typed: bool = False

    def value(self, written: Written) -> Decimal | None:
        """Returns the number's value in this column, or None if it remains ambiguous."""
        return written.under("." if self.typed and written.mark == "." else self.decimal)

    def plain(self, whole_digits: int, decimals: int) -> str:
        """Returns a pattern for the texts that Arrow's own cast reads correctly."""
        if self.typed or self.decimal == ".":
            return rf"^-?[0-9]{{1,{whole_digits}}}(\.[0-9]{{1,{decimals}}})?$"
        return rf"^-?[0-9]{{1,{whole_digits}}}(\.([0-9]{{1,2}}|[0-9]{{4,{decimals}}}))?$"


def _as_stored(value: Decimal) -> Decimal | None:
    """Returns the value as decimal(18,4), or None if that would lose more than a float's rounding error."""
    if value and value.adjusted() >= 14:
        return None
    rounded = value.quantize(Decimal("0.0001"), context=EXACT)
    error = EXACT.subtract(value, rounded).copy_abs()
    noise = len(value.as_tuple().digits) >= 15 and error <= max(Decimal("1e-9"), abs(value).scaleb(-15))
    return rounded if (not error or noise) and rounded.adjusted() < 14 else None


@cache
def _currencies_of(symbol: str) -> frozenset[str]:
    return frozenset(_SYMBOLS.get(symbol, symbol).split())


def _read_amount(
    text: str, currency: str, marks: Marks, minor: Mapping[str, int] | None
) -> tuple[Decimal | None, str | None]:
    """Returns the amount and the problem of one text, as `read_amounts` does for a column."""
    written = parse(text)
    if written is None or (
        written.symbol and currency in exponents() and currency not in _currencies_of(written.symbol)
    ):
        return None, None
    value = marks.value(written)
    if value is None:
        return None, "the amount's mark may be a decimal or a thousands mark: set decimal"
    if minor:
        if currency not in minor:
            return None, None
        value = value.scaleb(-minor[currency], EXACT)
    stored = _as_stored(value)
    if stored is None:
        return None, "the amount has more than 14 digits, or more than 4 decimals"
    if minor and stored.scaleb(minor[currency]) % 1:
        return None, "the amount has decimals, but amount_unit is minor"
    return stored, None


_AMOUNT_AND_PROBLEM = pa.struct([("amount", AMOUNT), ("problem", TEXT)])


def read_amounts(
    texts: pa.Array, currencies: pa.Array, marks: Marks, minor: Mapping[str, int] | None = None
) -> tuple[pa.Array, pa.Array]:
    """Parses a column of amounts, and returns the amounts and their problems.

    A text that is not a number, or has another currency's symbol, gives a null amount and no problem. If the
    texts are in minor units, `minor` has each currency's exponent.
    """
    if minor:
        plain = matches(texts, r"^-?[0-9]{1,14}$")
        units = {code: Decimal(1).scaleb(-digits) for code, digits in minor.items()}
        unit = each_distinct(currencies, units.get, pa.decimal128(5, 4))
        amounts = pc.multiply(only(texts, plain).cast(pa.decimal128(14, 0)), unit).cast(AMOUNT)
    else:
        # A comma before one or two last digits is never ambiguous.
        with_point = pc.if_else(matches(texts, r",[0-9]{1,2}$"), pc.replace_substring(texts, ",", "."), texts)
        plain = matches(with_point, marks.plain(14, 4))
        amounts = only(with_point, plain).cast(AMOUNT)
    others = only(texts, pc.invert(plain))
    if others.null_count == len(others):
        return amounts, pa.nulls(len(texts), TEXT)

    def read(pair: str) -> tuple[Decimal | None, str | None]:
        currency, _, text = pair.partition("|")
        return _read_amount(text, currency, marks, minor)

    codes = only(currencies, matches(currencies, "^[A-Z]{3}$")).fill_null("")
    other_amounts, problems = each_distinct(
        pc.binary_join_element_wise(codes, others, "|"), read, _AMOUNT_AND_PROBLEM
    ).flatten()
    return pc.coalesce(amounts, other_amounts), problems


def read_rates(texts: pa.Array, marks: Marks) -> pa.Array:
    """Parses a column of rates. A text that is not a number from 1e-9 to 1e9 gives null."""
    least, most = Decimal("1e-9"), Decimal("1000000000")

    def read(text: str) -> Decimal | None:
        written = parse(text)
        value = marks.value(written) if written else None
        return value.quantize(Decimal("1e-18"), context=EXACT) if value and least <= value <= most else None

    plain = matches(texts, marks.plain(9, 18))
    rates = pc.coalesce(
        only(texts, plain).cast(RATE), each_distinct(only(texts, pc.invert(plain)), read, RATE)
    )
    return only(rates, pc.greater_equal(rates, pa.scalar(least, RATE)))
