"""The fields that may give a column which a file lacks, going by their names."""

import re
from datetime import UTC
from typing import NamedTuple

from novapay_assets.folders import COLUMNS
from novapay_assets.ingestion.cards.detection import secret_in
from novapay_assets.ingestion.mapping import debit_credit
from novapay_assets.ingestion.mapping.columns import JOIN, LESS, TIMES, key, place, unread, words, zone_field
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.ingestion.values import zones

# What others call our columns, the likeliest first.
_CALLED = {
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
# Where one of these is what the file is about, its plain id and name will do.
_OWN = {"customers": {"customer_id": "id"}, "merchants": {"merchant_id": "id", "merchant_name": "name"}}
# A name with one of these words may give the column.
_WITH = {"amount": "amount gross total", "transaction_id": "id", **dict.fromkeys(TIMES, "date")}
# One with any of these is about something else.
_NOT_WITH = {
    "transaction_id": "referenced original orig parent related linked customer client user payer shopper "
    "merchant shop store seller account device payout batch",
    "amount": "fee fees tax vat balance commission discount currency",
    "currency": "fee fees tax balance",
    "transaction_date": "birth expiry due",
}
_CLOCKS = ("time", "heure", "uhrzeit", "hora")


class Candidates(NamedTuple):
    # The likeliest first.
    fields: list[str]
    # Whether there is just one, and its name says that it gives the column.
    is_sure: bool


def _plain(name: str) -> tuple[str, ...]:
    """A name's words, less a zone or a currency in brackets."""
    return words(re.sub(r"\([A-Z]{3}\)$", "", zones.in_name(name, UTC)[0]))


def _fits(ours: str, name: str) -> bool:
    plain = _plain(name)
    # A "Reference Txn ID" is that of another transaction.
    refers = ours == "transaction_id" and len(plain) > 2 and plain[0] in ("reference", "ref")
    is_one_side = ours == "amount" and (debit_credit.names_debits(name) or debit_credit.names_credits(name))
    return not (refers or is_one_side or set(plain) & set(_NOT_WITH.get(ours, "").split()))


def _called(ours: str, names: list[str], source: Source) -> tuple[list[str], list[str]]:
    """The fields that bear one of the column's usual names, and those whose names only suggest it."""
    usual = (_CALLED | _OWN.get(source.kind, {})).get(ours, ours)
    aliases = [words(alias) for alias in (ours, *usual.split(", "))]
    names = [name for name in names if _fits(ours, name)]
    whole = [
        name
        for alias in aliases
        for name in names
        # In nested JSON, "amount.currency" is a currency. But any object has an "id" or a "type".
        if "".join(alias) == "".join(_plain(name))
        or (ours == "currency" and key(name.rpartition(".")[2]) == ours)
    ]
    endings = [] if ours in ("type", "status") else [alias for alias in aliases if alias != ("id",)]
    loose = [name for alias in endings for name in names if _plain(name)[-len(alias) :] == alias]
    loose += [name for name in names if set(_plain(name)) & set(_WITH.get(ours, "").split())]
    return list(dict.fromkeys(whole)), [name for name in dict.fromkeys(loose) if name not in whole]


def _credit_less_debit(names: list[str]) -> list[str]:
    """Pairs such as Gross Credit and Gross Debit, whose names differ in one word; or the only pair."""
    pairs = [
        (credit, debit)
        for credit in filter(debit_credit.names_credits, names)
        for debit in filter(debit_credit.names_debits, names)
    ]
    alike = [pair for pair in pairs if len(pairs) == 1 or len(set(words(pair[0])) ^ set(words(pair[1]))) == 2]
    return [credit + LESS + debit for credit, debit in alike]


def amounts_by_currency(names: list[str]) -> dict[str, str]:
    """Fields such as "Orig currency", each with the amount that it belongs to."""
    found = {}
    for currency in (name for name in names if "currency" in words(name) and _fits("currency", name)):
        qualifier = set(words(currency)) - {"currency", "code"}
        for name in names:
            if qualifier and set(words(name)) - {"amount", "value", "total"} == qualifier:
                found[currency] = name
    return found


def clock_beside(day: str, names: list[str]) -> str | None:
    """The field with the time of day, such as "Time" or "Posting Time" beside "Posting Date"."""
    clocks = [name for name in names if (_plain(name) or ("",))[-1] in _CLOCKS and name != day]
    return next((name for name in clocks if _plain(name)[:-1] in ((), _plain(day)[:-1])), None)


def _with_clocks(days: list[str], names: list[str], source: Source) -> list[str]:
    zone = zone_field(place(names, source), source)
    clocks = {day: clock_beside(day, names) for day in days if _plain(day)[-1] not in _CLOCKS}
    joined = [JOIN.join(filter(None, (day, clock, clock and zone))) for day, clock in clocks.items()]
    return joined or days


def find(names: list[str], source: Source) -> dict[str, Candidates]:
    """By each column that the file lacks, and that some field may give."""
    mapping = place(names, source)
    found: dict[str, Candidates] = {}
    free = [name for name in unread(mapping, source) if name.isprintable() and not secret_in(name)]
    for ours in COLUMNS[source.kind]:
        if ours in (*mapping.fields, *source.settings.defaults):
            continue
        whole, loose = _called(ours, free, source)
        if ours == "amount":
            whole += _credit_less_debit(free)
        elif ours == "currency":
            amounts = found["amount"].fields if "amount" in found else mapping.of(["amount"])
            owners = amounts_by_currency(names)
            whole, loose = (
                [each for each in group if owners.get(each) in (None, *amounts)] for group in (whole, loose)
            )
        elif ours == "transaction_date":
            count, days = len(whole), _with_clocks(whole + loose, free, source)
            whole, loose = days[: min(count, 1)], days[min(count, 1) :]
        elif whole:
            # An id that is called so leaves no doubt, beside any reference.
            whole, loose = whole[:1] if _plain(whole[0])[-1] == "id" else whole, []
        if fields := whole + loose:
            found[ours] = Candidates(fields, len(fields) == 1 and bool(whole))
    return found
