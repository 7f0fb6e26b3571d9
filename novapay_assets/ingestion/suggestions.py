"""Settings to propose for a feed. They are for a person to check: nothing here is ever applied."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.folders import COLUMNS
from novapay_assets.ingestion import sides, zones
from novapay_assets.ingestion.cards import secret_in
from novapay_assets.ingestion.columns import (
    JOIN,
    LESS,
    TIMES,
    ColumnMapping,
    key,
    lacking,
    place,
    words,
    zone_field,
)
from novapay_assets.ingestion.source import Source

# What others call our columns, the likeliest first. A name matches whole, or by its last words.
_CALLED = {
    "transaction_id": "transaction_id, txn_id, tx_id, psp_reference, payment_id, transaction_reference, id, "
    "reference, ref, order_id, uuid",
    "amount": "amount_value, gross, gross_amount, amount, total, value, sum, price, betrag, importe, amt",
    "currency": "currency, currency_code, ccy, curr, cur, wahrung, moneda",
    "transaction_date": "created_utc, created, created_at, timestamp, datetime, creation_date, booking_date, "
    "date, date_utc, datum, fecha, time",
    "customer_id": "customer, client_id, user_id, payer_id, shopper_reference, client",
    "merchant_id": "shop_id, store_id, mid, seller_id",
    "merchant_name": "merchant, merchant_account, shop_name, store_name, shop, store, payee, marchand",
    "type": "reporting_category, transaction_type, record_type, kind",
    "status": "transaction_status, outcome, state, result, statut",
    "country": "country_code, pays",
    "original_transaction_id": "reference_txn_id, reference_transaction_id, "
    "referenced_transaction_id, original_id, parent_id, parent_transaction_id",
    "rate_date": "date, day, time_period",
    "is_fraud": "fraud, fraudulent, label",
    "effective_at": "valid_from, updated_at",
    "category": "mcc",
}
# Where one of these is what the file is about, its plain id and name will do.
_OWN = {"customers": {"customer_id": "id"}, "merchants": {"merchant_id": "id", "merchant_name": "name"}}
# A name with one of these words is about something else.
_NOT_WITH = {
    "transaction_id": "referenced original orig parent related linked customer shopper merchant payout batch",
    "amount": "fee fees tax vat balance commission discount",
    "currency": "fee fees tax balance",
    "transaction_date": "birth expiry due",
}
_REFERRING = (("reference",), ("ref",))
_CLOCKS = ("time", "heure", "uhrzeit", "hora")
_TYPE_WORDS = "type typ tipo kind direction art"
_NO_SALE = re.compile(r"(?i)refund|chargeback|reversal|payout|withdrawal|rembours|r[üu]ckzahlung|reembolso")
_MOST_TYPES = 30
_MEANS = {
    "type": {
        "payment": "charge sale purchase capture captured settled paiement achat vente",
        "refund": "refunded return remboursement paymentrefund",
    },
    "status": {
        "approved": "succeeded success successful completed complete paid ok accepted authorised authorized "
        "settled captured",
        "declined": "failed failure refused denied rejected",
    },
}


def _called(ours: str, names: list[str], source: Source) -> list[str]:
    """The fields whose names suggest one of our columns, the likeliest first."""
    usual = (_CALLED | _OWN.get(source.kind, {})).get(ours, ours)
    aliases = [words(alias) for alias in (ours, *usual.split(", "))]
    plain = {name: words(zones.in_name(name, UTC)[0]) for name in names}
    fitting = [name for name in names if not set(plain[name]) & set(_NOT_WITH.get(ours, "").split())]
    if ours == "transaction_id":
        # A "Reference Txn ID" is that of another transaction.
        fitting = [name for name in fitting if plain[name][0:1] not in _REFERRING or len(plain[name]) < 3]
    whole = [name for alias in aliases for name in fitting if "".join(plain[name]) == "".join(alias)]
    # Any id ends with "id", and a "card type" is no type.
    endings = [] if ours in _MEANS else [alias for alias in aliases if alias != ("id",)]
    loose = [name for alias in endings for name in fitting if plain[name][-len(alias) :] == alias]
    if ours in TIMES:
        loose += [name for name in fitting if plain[name][:1] == ("date",)]
    # Where amounts come in several currencies, a plain name is no surer than any other.
    return list(dict.fromkeys(whole + loose if ours in ("amount", "currency", *TIMES) else whole or loose))


def _credit_less_debit(names: list[str]) -> list[str]:
    """Pairs such as Gross Credit and Gross Debit, whose names differ in one word."""
    return [
        credit + LESS + debit
        for credit in filter(sides.names_credits, names)
        for debit in filter(sides.names_debits, names)
        if len(set(words(credit)) ^ set(words(debit))) == 2
    ]


def _own_amount(currency: str, names: list[str]) -> str | None:
    """The amount that a field such as "Orig currency" belongs to."""
    qualifier = set(words(currency)) - {"currency", "code", "ccy"}
    amounts = (name for name in names if set(words(name)) - {"amount", "value"} == qualifier)
    return next(amounts, None) if qualifier else None


def _with_clock(day: str, names: list[str], source: Source) -> str:
    clock = next((name for name in names if key(zones.in_name(name, UTC)[0]) in _CLOCKS), None)
    zone = zone_field(place(names, source), source)
    return JOIN.join(filter(None, (day, clock, zone))) if clock else day


def candidates(names: list[str], source: Source) -> dict[str, list[str]]:
    """For each column that the file lacks, the fields that may give it, the likeliest first."""
    mapping = place(names, source)
    free = [name for name in mapping.unplaced if name.isprintable() and not secret_in(name)]
    found = {
        ours: _called(ours, free, source)
        for ours in COLUMNS[source.kind]
        if ours not in (*mapping.fields, *source.settings.defaults)
    }
    if "amount" in found:
        found["amount"] += _credit_less_debit(free)
    if len(amounts := found.get("amount") or mapping.of(["amount"])) == 1 and "currency" in found:
        found["currency"] = [
            each for each in found["currency"] if _own_amount(each, names) in (None, *amounts)
        ]
    if days := [
        each for each in found.get("transaction_date", ()) if key(zones.in_name(each, UTC)[0]) not in _CLOCKS
    ]:
        found["transaction_date"] = [_with_clock(day, free, source) for day in days]
    return {ours: theirs for ours, theirs in found.items() if theirs}


def choices(found: Mapping[str, list[str]], names: list[str], source: Source) -> list[str]:
    """What only a person can choose among the candidates."""
    questions = [
        f"Choose one for columns: {' or '.join(f'{ours} = {_toml(each)}' for each in theirs)}"
        for ours, theirs in found.items()
        if len(theirs) > 1
    ]
    currencies = _called("currency", names, source)
    pairs = [
        f"{_toml(each)} is that of {_toml(own)}" for each in currencies if (own := _own_amount(each, names))
    ]
    if pairs and {"amount", "currency"} & {
        *found,
        *(each[0] for each in lacking(place(names, source), source)),
    }:
        questions.append(f"The currency must be the amount's own: {', and '.join(pairs)}")
    return questions


def _unread_directions(fields: pa.Array, mapping: ColumnMapping) -> Iterator[str]:
    """Fields that tell a payment from a refund, and that no setting reads."""
    amount = mapping.origins("amount")
    for name in mapping.unplaced:
        texts = pc.map_lookup(fields, name, "first").drop_null().unique()
        stated = [text.strip() for text in texts[: _MOST_TYPES + 1].to_pylist() if key(text)]
        if not (amount and name.isprintable() and 0 < len(stated) <= _MOST_TYPES):
            continue
        shown = f"{_toml(name)} is not read, and holds {', '.join(_toml(text[:40]) for text in stated[:6])}"
        marks = [sides.is_debit_mark(text) for text in stated]
        is_named_so = bool(set(words(name)) & set(_TYPE_WORDS.split())) and "card" not in words(name)
        if None not in marks and any(marks):
            yield f"{shown}. If it gives the sign, set amount = {_toml(amount[0] + JOIN + name)} in columns"
        elif "type" not in mapping.fields and (
            is_named_so or any(_NO_SALE.search(text[:40]) for text in stated)
        ):
            yield f"{shown}. Each row counts as a payment, unless columns has type = {_toml(name)}"


def _meaning_of(column: str, value: str) -> str | None:
    return next((ours for ours, theirs in _MEANS[column].items() if key(value) in theirs.split()), None)


def from_values(records: pa.Table, names: list[str], source: Source) -> tuple[dict[str, Any], list[str]]:
    """Settings that the transactions' own values suggest, and those that they leave open."""
    current, mapping = source.settings, place(names, source)
    settings: dict[str, Any] = {}
    questions = []
    fields, parsed = records["fields"].combine_chunks(), records["transaction"].combine_chunks()
    for ours, choices in _MEANS.items():
        for name in mapping.of([ours]):
            texts = pc.map_lookup(fields, name, "first").filter(parsed.field(ours).is_null())
            unknown = [text.strip() for text in texts.drop_null().unique().to_pylist()[:20] if key(text)]
            if meant := {text: each for text in unknown if (each := _meaning_of(ours, text))}:
                known = settings.get("values", current.values)
                settings["values"] = known | {ours: known.get(ours, {}) | meant}
            if rest := ", ".join(
                json.dumps(text[:40], ensure_ascii=False) for text in unknown if text not in meant
            ):
                questions.append(f"Held until values.{ours} makes them {' or '.join(choices)}: {rest}")
    amounts = parsed.field("amount").drop_null().to_pylist()
    if any(amount < 0 for amount in amounts):
        questions.append(
            "negative_is_refund = true   # if the negative amounts are refunds. Without it, R03 holds them"
        )
    if (
        amounts
        and current.amount_unit == "major"
        and all(each % 1 == 0 and abs(each) >= 100 for each in amounts)
    ):
        questions.append('amount_unit = "minor"   # if the amounts, all whole, are in cents')
    if not {"merchant_id", "merchant_name"} & {*mapping.fields, *current.defaults}:
        questions.append(
            'defaults = { merchant_name = "Own shop" }   # without a merchant, R04 holds them all'
        )
    return settings, questions + list(_unread_directions(fields, mapping))


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_bare(name)} = {_toml(inner)}" for name, inner in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _bare(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def as_toml(section: Iterable[str], settings: Mapping[str, Any], questions: Iterable[str]) -> str:
    """What only a person can know comes as comments."""
    lines = [
        f"[{'.'.join(map(_bare, section))}]",
        *(f"{name} = {_toml(value)}" for name, value in settings.items()),
    ]
    return "\n".join([*lines, *(f"# {' '.join(question.splitlines())}" for question in questions)])
