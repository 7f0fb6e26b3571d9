"""Guesses from their names which of a file's fields could supply the columns that it lacks."""

from typing import NamedTuple

from novapay_assets.folders import COLUMNS
from novapay_assets.ingestion.cards.detection import secret_kind
from novapay_assets.ingestion.mapping import debit_credit
from novapay_assets.ingestion.mapping.columns import (
    CHARGE_OR_BALANCE_WORDS,
    JOIN,
    MINUS,
    TIMES,
    amounts_by_currency,
    bare_words,
    map_columns,
    name_key,
    name_words,
    unread_fields,
    zone_field,
)
from novapay_assets.ingestion.reader.source import Source

# The names that providers use for our columns, most likely first.
_USUAL_NAMES = {
    "transaction_id": "txn_id, tx_id, id, payment_id, balance_transaction_id, uuid, transaction_reference, "
    "reference, ref, order_id",
    "amount": "amount_value, gross, gross_amount, total, value, sum, price, betrag, importe, amt",
    "currency": "currency_code, ccy, curr, cur, wahrung, moneda",
    "transaction_date": "created, created_at, timestamp, datetime, creation_date, booking_date, date, datum, "
    "fecha, time",
    "customer_id": "customer, client_id, user_id, payer_id, shopper_reference, client",
    "merchant_id": "shop_id, store_id, mid, seller_id",
    "merchant_name": "merchant, merchant_account, shop_name, store_name, shop, store, payee, marchand",
    "type": "reporting_category, transaction_type, record_type, event_type, kind",
    "status": "transaction_status, outcome, state, result, statut",
    "country": "country_code, pays",
    "original_transaction_id": "reference_txn_id, reference_transaction_id, referenced_transaction_id, "
    "original_id, parent_id, parent_transaction_id",
    "provider_fee": "fee, fees, commission",
    "settled_amount": "converted_amount, settlement_amount",
    "settled_currency": "converted_currency, settlement_currency",
    "rate_date": "date, day, time_period",
    "is_fraud": "fraud, fraudulent, label",
    "effective_at": "valid_from, updated_at",
    "category": "mcc",
}
# In a file of customers or merchants, a plain "id" or "name" is the customer's or the merchant's.
_USUAL_NAMES_BY_FOLDER = {
    "customers": {"customer_id": "id"},
    "merchants": {"merchant_id": "id", "merchant_name": "name"},
}
# A field with one of these words may supply the column.
_SUGGESTIVE_WORDS = {"amount": "amount gross total", "transaction_id": "id", **dict.fromkeys(TIMES, "date")}
# A field with one of these words is about something else.
_EXCLUDING_WORDS = {
    "transaction_id": "referenced original orig parent related linked customer client user payer shopper "
    "merchant shop store seller account device payout batch",
    "amount": "fee fees tax vat balance commission discount currency",
    "currency": " ".join(CHARGE_OR_BALANCE_WORDS),
    "transaction_date": "birth expiry due",
}
_TIME_WORDS = ("time", "heure", "uhrzeit", "hora")


class Candidates(NamedTuple):
    """The fields that could supply one column."""

    # The most likely field comes first.
    fields: list[str]
    # Whether there is only one field, and it has one of the column's usual names.
    is_sure: bool


def _is_plausible(ours: str, name: str) -> bool:
    """Returns false if the field's name rules it out for the column."""
    plain = bare_words(name)
    # A "Reference Txn ID" is the id of another transaction.
    refers = ours == "transaction_id" and len(plain) > 2 and plain[0] in ("reference", "ref")
    is_one_side = ours == "amount" and (debit_credit.names_debits(name) or debit_credit.names_credits(name))
    return not (refers or is_one_side or set(plain) & set(_EXCLUDING_WORDS.get(ours, "").split()))


def _matching_fields(ours: str, names: list[str], source: Source) -> tuple[list[str], list[str]]:
    """Returns the fields that have one of the column's usual names, and those whose names only suggest it."""
    usual = (_USUAL_NAMES | _USUAL_NAMES_BY_FOLDER.get(source.kind, {})).get(ours, ours)
    aliases = [name_words(alias) for alias in (ours, *usual.split(", "))]
    names = [name for name in names if _is_plausible(ours, name)]
    exact = [
        name
        for alias in aliases
        for name in names
        # In nested JSON, "amount.currency" is a currency. No other column is matched by its last part, since
        # any object has an "id" or a "type".
        if "".join(alias) == "".join(bare_words(name))
        or (ours == "currency" and name_key(name.rpartition(".")[2]) == ours)
    ]
    endings = [] if ours in ("type", "status") else [alias for alias in aliases if alias != ("id",)]
    loose = [name for alias in endings for name in names if bare_words(name)[-len(alias) :] == alias]
    loose += [name for name in names if set(bare_words(name)) & set(_SUGGESTIVE_WORDS.get(ours, "").split())]
    return list(dict.fromkeys(exact)), [name for name in dict.fromkeys(loose) if name not in exact]


def _credit_less_debit(names: list[str]) -> list[str]:
    """Returns pairs such as "Gross Credit - Gross Debit" whose names differ in one word, or the only pair."""
    pairs = [
        (credit, debit)
        for credit in filter(debit_credit.names_credits, names)
        for debit in filter(debit_credit.names_debits, names)
    ]
    alike = [
        pair
        for pair in pairs
        if len(pairs) == 1 or len(set(name_words(pair[0])) ^ set(name_words(pair[1]))) == 2
    ]
    return [credit + MINUS + debit for credit, debit in alike]


def time_field_for(day: str, names: list[str]) -> str | None:
    """Returns the field with the time of day for a date field, such as "Posting Time" for "Posting Date"."""
    clocks = [name for name in names if (bare_words(name) or ("",))[-1] in _TIME_WORDS and name != day]
    return next((name for name in clocks if bare_words(name)[:-1] in ((), bare_words(day)[:-1])), None)


def _with_times_of_day(days: list[str], names: list[str], source: Source) -> list[str]:
    """Joins each date field to its time of day and time zone, where the file has those."""
    zone = zone_field(map_columns(names, source), source)
    clocks = {day: time_field_for(day, names) for day in days if bare_words(day)[-1] not in _TIME_WORDS}
    joined = [JOIN.join(filter(None, (day, clock, clock and zone))) for day, clock in clocks.items()]
    return joined or days


def for_missing_columns(names: list[str], source: Source) -> dict[str, Candidates]:
    """Returns the candidate fields for each column that the file lacks, where there are any."""
    mapping = map_columns(names, source)
    found: dict[str, Candidates] = {}
    free = [name for name in unread_fields(mapping, source) if name.isprintable() and not secret_kind(name)]
    for ours in COLUMNS[source.kind]:
        if ours in (*mapping.fields, *source.settings.defaults):
            continue
        exact, loose = _matching_fields(ours, free, source)
        if ours == "amount":
            exact += _credit_less_debit(free)
        elif ours == "currency":
            amounts = found["amount"].fields if "amount" in found else mapping.of(["amount"])
            owners = amounts_by_currency(names)
            exact, loose = (
                [each for each in group if owners.get(each) in (None, *amounts)] for group in (exact, loose)
            )
        elif ours == "transaction_date":
            count, days = len(exact), _with_times_of_day(exact + loose, free, source)
            exact, loose = days[: min(count, 1)], days[min(count, 1) :]
        elif exact:
            # A field with a usual name that ends in "id" wins over any field called a reference.
            exact, loose = exact[:1] if bare_words(exact[0])[-1] == "id" else exact, []
        if fields := exact + loose:
            found[ours] = Candidates(fields, len(fields) == 1 and bool(exact))
    return found
