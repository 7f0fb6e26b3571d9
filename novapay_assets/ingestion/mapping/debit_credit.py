"""Reads an amount that a file spreads over several fields: a credit and a debit, or a number and its side.

The side says whether the money came in (a credit) or went out (a debit).
"""

import re
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.mapping.columns import name_key, name_words
from novapay_assets.ingestion.reader.source import Refusal
from novapay_assets.ingestion.values.amounts import MARKED_CREDIT, MARKED_DEBIT
from novapay_assets.ingestion.values.texts import keep_where, map_distinct, matches
from novapay_assets.lake.schema import AMOUNT, FLAG, TEXT

_OUT = "debit debits debet debito soll belastung ausgang cargo cargos addebito af out withdrawal withdrawals"
_IN = "credit credits credito haben gutschrift eingang abono abonos accredito bij in deposit deposits"
# The words and abbreviations that mark a side: True for a debit, and False for a credit.
MARKS = dict.fromkeys(f"{_OUT} d dr db dbit s outgoing outbound dare".split(), True) | dict.fromkeys(
    f"{_IN} c cr crdt h incoming inbound avere".split(), False
)
_NAMES_SIDE = r"(?i)sign|side|vorzeichen|sens\b|direction|\+ ?/ ?-|\b[cd]r?/[cd]r?\b"
_POSITIVE, _NEGATIVE = r"^[^-−(]*[1-9][^-−]*$", r"[-−(].*[1-9]|[1-9].*[-−]"
_TOO_LARGE = Decimal(10**14)


def is_debit_mark(text: str, field: str) -> bool | None:
    """Returns True for a debit mark such as DR, False for a credit mark such as CR, and otherwise None."""
    if text in ("+", "-"):
        # Unless the field's name says that it gives the side, a dash may only mean that the cell is empty.
        return text == "-" if names_side(field) else None
    return None if re.search(r"\d", text) else MARKS.get(name_key(text))


def names_side(name: str) -> bool:
    """Returns whether a field's name says that it gives the side, as "Sign" and "D/C" do."""
    return re.search(_NAMES_SIDE, name) is not None


def names_debits(name: str) -> bool:
    return bool(set(name_words(name)) & set(_OUT.split()))


def names_credits(name: str) -> bool:
    return bool(set(name_words(name)) & set(_IN.split())) and not names_debits(name)


def _debit_marks(texts: pa.Array, field: str) -> pa.Array:
    return map_distinct(
        keep_where(texts, matches(texts, r"^\D+$")), partial(is_debit_mark, field=field), FLAG
    )


class Combined(NamedTuple):
    """The amounts that one or more fields give, row by row."""

    amounts: pa.Array
    problems: pa.Array
    # True where the file itself says which way the money went, so that a negative amount is not an error.
    has_side: pa.Array
    # What to change, for the rows whose fields can each be read but do not make one amount.
    advice: pa.Array


def combine(
    parts: Mapping[str, pa.Array],
    subtracted: Collection[str],
    read: Callable[[pa.Array], tuple[pa.Array, pa.Array]],
    add_up: bool = False,
) -> Combined:
    """Combines the fields' texts into one signed amount for each row. `read` parses a field's numbers.

    Of the fields that are joined with +, only one may be non-zero in a row, unless `add_up` is set.
    """
    count = len(next(iter(parts.values())))
    all_false, zero = pa.repeat(False, count), pa.scalar(Decimal(0), AMOUNT)
    added = deducted = pa.nulls(count, AMOUNT)
    problems = advice = pa.nulls(count, TEXT)
    is_unread = is_marked = is_marked_out = all_false

    for name, texts in parts.items():
        marks = _debit_marks(texts, name)
        numbers = keep_where(texts, marks.is_null())
        if subtracted or names_debits(name) or names_credits(name):
            numbers = keep_where(numbers, pc.invert(matches(texts, "^[-–—]$")))
        amounts, own_problems = read(numbers)
        is_marked = pc.or_(is_marked, marks.is_valid())
        is_marked_out = pc.or_(is_marked_out, marks.fill_null(False))
        is_unread = pc.or_(is_unread, pc.and_(numbers.is_valid(), amounts.is_null()))
        problems = pc.coalesce(problems, own_problems)
        if name in subtracted:
            # In a debit field, a DR after the number only repeats the field's meaning, and a CR contradicts
            # it.
            amounts = pc.if_else(
                matches(texts, f"{MARKED_DEBIT}|{MARKED_CREDIT}"), pc.negate(amounts), amounts
            )
            is_conflict, remedy = (
                pc.less(amounts, zero),
                f'"{name}" is signed already: join it with + in columns',
            )
            deducted = amounts
        elif add_up:
            is_conflict, remedy = all_false, ""
            added = pc.coalesce(pc.add(added, amounts).cast(AMOUNT, safe=False), added, amounts)
        else:
            is_conflict = pc.and_(pc.not_equal(added, zero), pc.not_equal(amounts, zero))
            remedy = "both hold an amount: name one in columns, or join them with - to subtract"
            added = pc.coalesce(keep_where(added, pc.not_equal(added, zero)), amounts, added)
        advice = pc.coalesce(advice, keep_where(pa.repeat(remedy, count), is_conflict.fill_null(False)))

    total = pc.subtract(added.fill_null(zero), deducted.fill_null(zero))
    is_usable = pc.and_not(
        pc.or_(added.is_valid(), deducted.is_valid()), pc.or_(is_unread, advice.is_valid())
    )
    total = keep_where(total, pc.and_(is_usable, pc.less(pc.abs(total), _TOO_LARGE))).cast(AMOUNT)
    total = pc.if_else(is_marked_out, pc.negate(pc.abs(total)), total)
    # A negative amount in the credit field does not count as stating its side.
    is_credit = pc.and_(pc.greater(total, zero).fill_null(False), bool(subtracted))
    return Combined(total, problems, pc.or_(pc.or_(is_marked, is_credit), deducted.is_valid()), advice)


class UnsignedDebits:
    """Detects a file in which `Credit + Debit` would book outgoing money as income."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._positive: set[str] = set()
        self._has_negatives = False

    def add(self, parts: Mapping[str, pa.Array], untyped: pa.Array) -> None:
        """Notes the signs in one block of rows. Only rows that state neither a type nor a side count."""
        self._names = list(parts)
        for name, texts in parts.items():
            untyped = pc.and_(untyped, _debit_marks(texts, name).is_null())
        for name, texts in parts.items():
            unmarked = texts.filter(pc.and_not(untyped, matches(texts, MARKED_DEBIT)))
            self._has_negatives |= bool(matches(unmarked, _NEGATIVE).true_count)
            if matches(unmarked, _POSITIVE).true_count:
                self._positive.add(name)

    def refuse_if_found(self) -> None:
        """Refuses the file if a field that seems to hold debits has positive amounts."""
        debits = list(filter(names_debits, self._names))
        if not debits and (not self._has_negatives or len(self._positive) > 1):
            credits = list(filter(names_credits, self._names)) or self._names[:1]
            debits = [name for name in self._names if name not in credits]
        if unsigned := [name for name in debits if name in self._positive]:
            other = next((name for name in self._names if name != unsigned[0]), "Credit")
            raise Refusal(
                f'the amounts under "{unsigned[0]}" have no sign, and no type says which way they went. '
                f'If that money went out, set amount = "{other} - {unsigned[0]}" in columns. '
                'If all of it came in, set defaults = { type = "payment" }.'
            )
