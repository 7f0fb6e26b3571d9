"""Detects an unread field that says that some rows are not ordinary sales or credits.

If nothing maps a field "Kind" that holds "Refund", those rows would default to payments and count as income.
"""

import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.formatting import quoted, shortened
from novapay_assets.ingestion.mapping import bank_tables, debit_credit, report_arithmetic, transactions
from novapay_assets.ingestion.mapping.columns import (
    JOIN,
    ColumnMapping,
    map_columns,
    name_key,
    name_words,
    unread_fields,
)
from novapay_assets.ingestion.mapping.values import Values, read_flag
from novapay_assets.ingestion.reader.rows import Rows
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.ingestion.values.texts import FEW_ROWS, trim_to_null
from novapay_assets.lake.schema import TEXT

# A field with more distinct values than this is not a type or a status.
_MAX_DISTINCT = 50
_MAX_SHOWN = 4


class _Meaning(NamedTuple):
    """What a word in a cell says about its row, as a value of one of our columns."""

    column: str
    value: str


_WORDS = {
    _Meaning(
        "type", "refund"
    ): "refund refunds refunded partialrefund partiallyrefunded rfnd return returned "
    "creditnote remboursement rembourse avoir erstattung ruckerstattung ruckzahlung erstattet reembolso "
    "devolucion rimborso terugbetaling",
    _Meaning(
        "type", "chargeback"
    ): "chargeback chargedback dispute disputed reversal contracargo ruckbuchung",
    _Meaning("type", "payout"): "payout auszahlung uitbetaling",
    _Meaning("type", "fee"): "fee fees frais gebuhr",
    _Meaning("status", "declined"): "declined decline failed failure fail refused denied rejected cancelled "
    "canceled void voided expired abandoned error unpaid reversed reverted refuse refusee rejete echec "
    "echoue annule annulee abgelehnt fehlgeschlagen storniert storno rechazado rechazada denegada denegado "
    "cancelado fallido rifiutato annullato mislukt geweigerd geannuleerd",
    _Meaning("status", "pending"): "pending pdng processing enattente ausstehend vorgemerkt "
    "umsatzvorgemerkt pendiente inattesa inbehandeling",
}
_MEANINGS = {word: meaning for meaning, listed in _WORDS.items() for word in listed.split()}
_DEBIT = _Meaning("direction", "out")
# A word such as "debit" in "Direct Debit", which may also be money that was collected.
_PERHAPS_DEBIT = _Meaning("direction", "perhaps out")
# In a field that is named like a type or a status, these words also count inside a cell, as in
# payment_failed.
_MEANINGS_IN_CELL = {
    word: _MEANINGS[word] for word in ("refund", "refunded", "chargeback", "reversal", "failed", "declined")
}
_MEANINGS_IN_CELL |= dict.fromkeys(("debit", "out", "outgoing", "withdrawal"), _PERHAPS_DEBIT)
_NEGATIONS = {"no", "not", "non", "none", "never", "without"}
# By the name of a true/false field: the answer that marks an unusual row, and the word that it stands for.
_FLAGS = {word: (True, word) for word in ("refund", "declined", "failed")}
_FLAGS |= dict.fromkeys(("paid", "success", "successful", "succeeded", "approved"), (False, "failed"))
# The words that a type or status field has for an ordinary sale.
_ORDINARY = re.compile(
    r"(card)?payment|sales?|charge|purchase|order|capture|captured|authori[sz](ed|ation)|approved|accepted|ok"
    r"|succe(eded|ss|ssful)|completed?|paid|settled|booked|posted|cleared|done|paiement|vente|achat|reussi"
    r"|paye|zahlung|verkauf|erfolgreich|bezahlt|gebucht|pago|venta|aprobad[ao]|pagamento|vendita|betaling"
)
_NAMES_KIND = re.compile(
    r"(type?|tipo|kind|art|stat(us|ut|e|o)|etat|estado|outcome|result|event|action|category)$"
)
_NAMES_TEXT = {
    "description",
    "descr",
    "note",
    "notes",
    "memo",
    "comment",
    "comments",
    "reason",
    "text",
    "message",
}
_NAMES_TEXT |= {"subject", "name", "title", "item", "product", "libelle", "remark", "remarks", "details"}
# In a field about the card, "credit" and "debit" are kinds of card and say nothing about the direction.
_NAMES_CARD = re.compile(
    r"^(?!.*transaction).*(card|kaart|[ck]arte|tarjeta|^bin|funding|method|tender|paymenttype|depaiement)"
)


class UnreadFieldValues:
    """Collects the distinct values of each unread field over a whole file, for the fields that have few."""

    def __init__(self, source: Source) -> None:
        # A provider layout already says what each field of its report means.
        self._applies = source.kind in ("transactions", "bank") and not source.provider_layout
        self._source = source
        self.by_field: dict[str, set[str]] = {}

    def add(self, rows: Rows) -> None:
        for name in (
            unread_fields(map_columns(rows.columns, self._source), self._source) if self._applies else ()
        ):
            found, cells = self.by_field.setdefault(name, set()), rows.columns[name]
            # For most fields, the first rows already show that they have too many values.
            for part in (cells[:FEW_ROWS], cells[FEW_ROWS:]):
                if len(part) and len(found) <= _MAX_DISTINCT:
                    found.update(part.fill_null("").unique()[: _MAX_DISTINCT + 1].to_pylist())


def _word(text: str) -> str:
    return name_key(text) if len(text) < 40 else ""


def _flag_meanings(name: str, texts: list[str]) -> dict[str, _Meaning]:
    """Returns the meanings of the values of a true/false field, such as is_refund or paid."""
    answer, word = _FLAGS.get(name_key(name).removeprefix("is"), (None, ""))
    return {text: _MEANINGS[word] for text in texts if word and read_flag(text.strip()) is answer}


def _debit_marks(name: str, texts: list[str]) -> dict[str, _Meaning]:
    """Returns the values that mark a debit."""
    marks = {text: debit_credit.is_debit_mark(text.strip(), name) for text in texts}
    # A mark such as S may also be a size, unless the field holds nothing but marks.
    is_side = None not in marks.values() and (False in marks.values() or debit_credit.names_side(name))
    spelled_out = ("debit", "withdrawal", "outgoing")
    return {text: _DEBIT for text in texts if marks[text] and (is_side or _word(text) in spelled_out)}


def _is_free_text(name: str, texts: list[str], has_blanks: bool, found: Container[str]) -> bool:
    """Returns whether a field holds free text, in which a word such as "Refund" proves nothing."""
    other = [text for text in texts if text not in found and not _ORDINARY.fullmatch(_word(text))]
    other = [text for text in other if debit_credit.is_debit_mark(text.strip(), name) is None]
    if _NAMES_TEXT.isdisjoint(name_words(name)):
        # A row's type is usually a single word.
        return 2 * sum(" " in text.strip() for text in other) > len(texts)
    has_both_sides = {"debit", "credit"} <= set(map(_word, texts))
    return not has_both_sides and (bool(other) or (has_blanks and len(texts) == 1))


def _meanings(name: str, cells: Collection[str]) -> dict[str, _Meaning]:
    """Returns what each of a field's values says about its rows. Free text and kinds of card say nothing."""
    texts = [text for text in cells if text.strip()]
    found = _debit_marks(name, texts) | {
        text: _MEANINGS[word] for text in texts if (word := _word(text)) in _MEANINGS
    }
    if any(word in _MEANINGS and _MEANINGS[word].column == "type" for word in name_words(name)):
        # The status of a payout or a dispute says nothing about the sale.
        found = {text: meaning for text, meaning in found.items() if meaning.column != "status"}
    elif any(map(_NAMES_KIND.search, name_words(name))):
        affirmed = (text for text in texts if _NEGATIONS.isdisjoint(name_words(text[:40])))
        found = {
            text: _MEANINGS_IN_CELL[word]
            for text in affirmed
            for word in name_words(text[:40])
            if word in _MEANINGS_IN_CELL
        } | found
    elif _is_free_text(name, texts, len(texts) < len(cells), found):
        found = {}
    if _NAMES_CARD.search(name_key(name)) or {"prepaid", "cash"} & set(map(_word, texts)):
        found = {text: meaning for text, meaning in found.items() if meaning.column != "direction"}
    return found | _flag_meanings(name, texts)


def _is_unstated(values: Values, *columns: str) -> pa.Array:
    """Returns true for the rows in which no field supplies any of these columns."""
    blanks = (trim_to_null(values.columns[name]).is_null() for name in values.mapping.of(columns))
    return reduce(pc.and_, blanks, pa.repeat(True, values.count))


class _AsRead:
    """A block of rows as the current settings read them."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._is_bank = values.source.kind == "bank"
        self._read = read = {} if self._is_bank else transactions.read(values)
        amounts = values.money("amount") if self._is_bank else report_arithmetic.signed(read["amount"], read)
        self._comes_in = pc.greater(amounts, Decimal(0))
        self._has_signs = bool(pc.less(amounts, Decimal(0)).true_count)

    def contradicts(self, meaning: _Meaning) -> pa.Array:
        """Returns true for the rows that leave the meaning's column blank, and would be booked against it."""
        if meaning.column == "direction":
            means_debit = meaning == _DEBIT or (self._is_bank and not self._has_signs)
            is_unstated = _is_unstated(self._values, "direction", "type")
            return pc.and_(pc.and_(self._comes_in, means_debit), is_unstated)
        if self._is_bank:
            differs = meaning.column == "status"
        else:
            differs = pc.not_equal(self._read[meaning.column], meaning.value)
        return pc.and_(_is_unstated(self._values, meaning.column), differs)


def _translations(name: str, texts: Collection[str], column: str) -> str:
    """Returns the part of the advice that gives a `values` setting, if the field's known words need one."""
    meanings, usual = _meanings(name, texts), transactions.DEFAULT_VALUES[column]
    known = {text: each.value for text, each in meanings.items() if each.column == column}
    is_flag = bool(_flag_meanings(name, list(texts)))
    known |= {
        text: usual
        for text in texts
        if text not in meanings and (_ORDINARY.fullmatch(_word(text)) or (is_flag and text.strip()))
    }
    pairs = (
        f"{quoted(text)} = {quoted(value)}"
        for text, value in sorted(known.items())
        if name_key(text) != value or value == "pending"
    )
    return f", and set values = {{ {column} = {{ {listed} }} }}" if (listed := ", ".join(pairs)) else ""


def _advice(
    name: str,
    found: Mapping[str, _Meaning],
    unread_values: UnreadFieldValues,
    mapping: ColumnMapping,
    source: Source,
) -> str:
    """Words the refusal for one field, with the settings that would read or ignore it."""
    texts = sorted(found)
    column = found[texts[0]].column
    shown = ", ".join(quoted(shortened(text.strip(), 40)) for text in texts[:_MAX_SHOWN])
    setting = f"{column} = {quoted(name)} to columns"
    if source.kind == "bank":
        as_what = "money that the bank has booked" if column == "status" else "credits"
    elif column == "direction":
        as_what, amount = "sales", (*mapping.origins("amount"), "amount")[0]
        setting = f"amount = {quoted(amount + JOIN + name)} to columns"
    else:
        as_what, setting = "sales", setting + _translations(name, unread_values.by_field[name], column)
    return (
        f"{quoted(name)} is not read, and holds {shown}: those rows would count as {as_what}. To read it, "
        f"add {setting}. If it means something else, set ignore = [{quoted(name)}]."
    )


def _unknown_in_bank_table(mapping: ColumnMapping, read_again: Iterable[Values]) -> Iterator[str]:
    """Yields a reason to refuse a bank's table that has an unknown direction or status.

    An unreadable bank line has no effect and is never read again, so the whole file must wait for its
    settings.
    """
    readers = {
        "direction": (bank_tables.direction, "in or out"),
        "status": (bank_tables.status, "booked, pending or cancelled"),
    }
    for values in read_again:
        for column, (read, choices) in readers.items():
            if (
                unknown := values.text(column)
                .filter(read(values).is_null())
                .drop_null()
                .unique()[:_MAX_SHOWN]
            ):
                field = quoted(mapping.origins(column)[0]) if column in mapping.fields else column
                shown = ", ".join(quoted(shortened(text, 40)) for text in unknown.to_pylist())
                yield (
                    f"{field} holds {shown}. Translate that to {choices} in values.{column}. "
                    f"If the field means something else, set ignore = [{field}]."
                )
                return


def misreadings(
    unread_values: UnreadFieldValues,
    mapping: ColumnMapping,
    source: Source,
    read_again: Callable[[], Iterable[Values]],
) -> Iterator[str]:
    """Yields a reason to refuse the file for each unread field that contradicts how rows are read."""
    if source.kind == "bank" and {"direction", "status"} & set(mapping.fields):
        yield from _unknown_in_bank_table(mapping, read_again())
    suspects = [
        (name, text, meaning)
        for name, texts in unread_values.by_field.items()
        if len(texts) <= _MAX_DISTINCT
        for text, meaning in _meanings(name, texts).items()
    ]
    found: dict[str, dict[str, _Meaning]] = {}
    for values in read_again() if suspects else ():
        as_read = _AsRead(values)
        for name, text, meaning in suspects:
            cells = values.columns.get(name, pa.nulls(values.count, TEXT))
            if pc.and_(pc.equal(cells, text), as_read.contradicts(meaning)).true_count:
                found.setdefault(name, {})[text] = meaning
    yield from (_advice(name, each, unread_values, mapping, source) for name, each in found.items())
