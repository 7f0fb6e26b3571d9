"""Doubts a field that no setting reads, and that says of some rows that they are no sale, or no credit."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion import arithmetic, bank_tables, sides, transactions
from novapay_assets.ingestion.columns import JOIN, ColumnMapping, key, place, unread, words
from novapay_assets.ingestion.rows import FEW_ROWS, Rows
from novapay_assets.ingestion.source import Source
from novapay_assets.ingestion.values import Values, read_flag
from novapay_assets.lake.schema import TEXT
from novapay_assets.words import quoted, shortened

# A field with more values than this names no kinds of row.
_MOST_KINDS = 50
_SHOWN = 4


class _Meaning(NamedTuple):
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
    "echoue annule annulee abgelehnt fehlgeschlagen storniert storno rechazado rechazada denegado "
    "cancelado fallido rifiutato annullato mislukt geweigerd geannuleerd",
    _Meaning("status", "pending"): "pending pdng processing enattente ausstehend vorgemerkt "
    "umsatzvorgemerkt pendiente inattesa inbehandeling",
}
_MEANINGS = {word: meaning for meaning, listed in _WORDS.items() for word in listed.split()}
_DEBIT = _Meaning("direction", "out")
# What the other rows of such a field say.
_ORDINARY = re.compile(
    r"payment|sales?|charge|purchase|order|capture|captured|authori[sz](ed|ation)|approved|succe(eded|ss|ssful)"
    r"|completed?|paid|ok|accepted|settled|booked|posted|cleared|done|paiement|vente|achat|reussi|paye|zahlung"
    r"|verkauf|erfolgreich|bezahlt|gebucht|pago|venta|pagamento|vendita|betaling|betaald"
)
_NAMES_KIND = {"type", "typ", "tipo", "kind", "art", "status", "statut", "state", "etat", "estado", "stato"}
_NAMES_KIND |= {"outcome", "result", "event", "action", "operation"}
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
# A card's kind is credit or debit, whichever way the money went.
_NAMES_CARD = {"card", "carte", "karte", "kartenart", "kartentyp", "tarjeta", "funding", "method", "tender"}


class FieldWords:
    """The distinct values of each unread field that has few, gathered over a whole file."""

    def __init__(self, source: Source) -> None:
        # A layout says what each of its report's fields means.
        self._applies = source.kind in ("transactions", "bank") and not source.provider_layout
        self._source = source
        self.by_field: dict[str, set[str]] = {}

    def add(self, rows: Rows) -> None:
        for name in unread(place(rows.columns, self._source), self._source) if self._applies else ():
            found, cells = self.by_field.setdefault(name, set()), rows.columns[name]
            # The first rows show of most fields that they have many values.
            for part in (cells[:FEW_ROWS], cells[FEW_ROWS:]):
                if len(part) and len(found) <= _MOST_KINDS:
                    found.update(part.unique().drop_null()[: _MOST_KINDS + 1].to_pylist())


def _word(text: str) -> str:
    return key(text) if len(text) < 40 else ""


def _flagged(name: str, texts: list[str]) -> dict[str, _Meaning]:
    """Of a field such as is_refund."""
    word = key(name).removeprefix("is")
    is_flag = word in ("refund", "declined", "failed")
    return {text: _MEANINGS[word] for text in texts if is_flag and read_flag(text.strip())}


def _debit_marks(name: str, texts: list[str]) -> dict[str, _Meaning]:
    marks = {text: sides.is_debit_mark(text.strip(), name) for text in texts}
    if _NAMES_CARD & set(words(name)) or "prepaid" in map(_word, texts):
        return {}
    # A mark such as S may as well be a size, unless the field holds nothing but marks.
    is_side = None not in marks.values() and (False in marks.values() or sides.names_side(name))
    spelled_out = ("debit", "withdrawal", "outgoing")
    return {text: _DEBIT for text in texts if marks[text] and (is_side or _word(text) in spelled_out)}


def _meanings(name: str, texts: list[str]) -> dict[str, _Meaning]:
    """What the field's values would say of their rows. Free text says nothing."""
    named = set(words(name))
    found = _flagged(name, texts) | _debit_marks(name, texts)
    found |= {text: _MEANINGS[word] for text in texts if (word := _word(text)) in _MEANINGS}
    if "payout" in named:
        # It says when the money can be paid out, and the sale has taken place either way.
        return {text: meaning for text, meaning in found.items() if meaning.column != "status"}
    if named & _NAMES_KIND and not named & _NAMES_TEXT:
        # As in payment_failed or Payment Refund.
        within = {text: _MEANINGS[word] for text in texts for word in words(text[:40]) if word in _MEANINGS}
        return within | found
    ordinary = (
        text
        for text in texts
        if _ORDINARY.fullmatch(_word(text))
        or sides.is_debit_mark(text.strip(), name) is not None
        or read_flag(text.strip()) is not None
    )
    share = len({*found, *ordinary}) / len(texts) if texts else 0
    return found if share >= (1 if named & _NAMES_TEXT else 0.5) else {}


def _unstated(meaning: _Meaning, mapping: ColumnMapping, source: Source) -> bool:
    """Whether nothing that is read from the file already says this of each row."""
    if source.kind == "bank":
        return meaning.column != "type" and meaning.column not in mapping.fields
    return meaning.column not in mapping.fields and not (meaning == _DEBIT and "type" in mapping.fields)


def _misread(values: Values) -> Callable[[_Meaning], pa.Array]:
    """Gives, for a meaning, the rows that would be booked against it."""
    if values.source.kind == "bank":
        is_credit = pc.greater(values.money("amount"), Decimal(0))
        return lambda meaning: is_credit if meaning == _DEBIT else pa.repeat(True, values.count)
    read = transactions.read(values)
    comes_in = pc.greater(arithmetic.signed(read["amount"], read), Decimal(0))
    return lambda meaning: (
        comes_in if meaning == _DEBIT else pc.not_equal(read[meaning.column], meaning.value)
    )


def _advice(name: str, found: Mapping[str, _Meaning], mapping: ColumnMapping, source: Source) -> str:
    texts = sorted(found)
    column = found[texts[0]].column
    shown = ", ".join(quoted(shortened(text.strip(), 40)) for text in texts[:_SHOWN])
    setting = f"{column} = {quoted(name)}"
    if column == "direction" and source.kind == "transactions" and (amount := mapping.origins("amount")):
        setting = f"amount = {quoted(amount[0] + JOIN + name)}"
    as_what = "money that the bank has booked" if column == "status" else "credits"
    return (
        f"{quoted(name)} is not read, and holds {shown}: those rows would count as "
        f"{as_what if source.kind == 'bank' else 'sales'}. To read it, add {setting} to columns. "
        f"If it means something else, set ignore = [{quoted(name)}]."
    )


def _unknown_in_bank_table(mapping: ColumnMapping, parts: Iterable[Values]) -> Iterator[str]:
    """A line that cannot be read has no effect, and no later setting reads it again. So the file waits."""
    readers = {
        "direction": (bank_tables.direction, "in or out"),
        "status": (bank_tables.status, "booked, pending or cancelled"),
    }
    for values in parts:
        for column, (read, choices) in readers.items():
            if unknown := values.text(column).filter(read(values).is_null()).drop_null().unique()[:_SHOWN]:
                field = quoted(mapping.origins(column)[0]) if column in mapping.fields else column
                shown = ", ".join(quoted(shortened(text, 40)) for text in unknown.to_pylist())
                yield (
                    f"{field} holds {shown}. Translate that to {choices} in values.{column}. "
                    f"If the field means something else, set ignore = [{field}]."
                )
                return


def doubts(
    gathered: FieldWords, mapping: ColumnMapping, source: Source, parts: Callable[[], Iterable[Values]]
) -> Iterator[str]:
    if source.kind == "bank" and {"direction", "status"} & set(mapping.fields):
        yield from _unknown_in_bank_table(mapping, parts())
    suspects = [
        (name, text, meaning)
        for name, texts in gathered.by_field.items()
        if len(texts) <= _MOST_KINDS
        for text, meaning in _meanings(name, [text for text in texts if text.strip()]).items()
        if _unstated(meaning, mapping, source)
    ]
    found: dict[str, dict[str, _Meaning]] = {}
    for values in parts() if suspects else ():
        misread = _misread(values)
        for name, text, meaning in suspects:
            cells = values.columns.get(name, pa.nulls(values.count, TEXT))
            if pc.and_(pc.equal(cells, text), misread(meaning)).true_count:
                found.setdefault(name, {})[text] = meaning
    yield from (_advice(name, each, mapping, source) for name, each in found.items())
