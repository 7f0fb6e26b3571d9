"""Settings to propose for a feed. They are for a person to check: nothing here is ever applied."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.folders import COLUMNS
from novapay_assets.ingestion.cards import secret_in
from novapay_assets.ingestion.columns import JOIN, key, place, words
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
    "original_transaction_id": "reference_txn_id, original_id, parent_id",
    "rate_date": "date, day, time_period",
    "is_fraud": "fraud, fraudulent, label",
    "effective_at": "valid_from, updated_at",
    "category": "mcc",
}
# Where one of these is what the file is about, its plain id and name will do.
_OWN = {"customers": {"customer_id": "id"}, "merchants": {"merchant_id": "id", "merchant_name": "name"}}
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


def columns_for(names: list[str], source: Source) -> dict[str, str]:
    """Fields whose names suggest a column that the file otherwise lacks."""
    mapping = place(names, source)
    free = [name for name in mapping.unplaced if name.isprintable() and not secret_in(name)]
    wanted = [
        ours for ours in COLUMNS[source.kind] if ours not in (*mapping.fields, *source.settings.defaults)
    ]
    called = _CALLED | _OWN.get(source.kind, {})
    proposed: dict[str, str] = {}
    for whole in (True, False):
        for ours in wanted:
            for alias in map(words, [ours, *called.get(ours, ours).split(", ")]):
                # Any id ends with "id".
                loose = not whole and alias != ("id",) and ours not in _MEANS
                found = [
                    n
                    for n in free
                    if key(n) == "".join(alias) or (loose and words(n)[-len(alias) :] == alias)
                ]
                if found and ours not in proposed:
                    proposed[ours] = found[0]
                    free.remove(found[0])
    clock = next((name for name in free if key(name) == "time"), None)
    if clock and key(proposed.get("transaction_date", "")) == "date":
        proposed["transaction_date"] += JOIN + clock
    return {ours: proposed[ours] for ours in wanted if ours in proposed}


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
        questions.append("negative_is_refund = true   # if the negative amounts are refunds")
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
    dates = mapping.of(["transaction_date"])
    if current.timezone is None and any(key(name).endswith(("utc", "gmt")) for name in dates):
        settings["timezone"] = "UTC"
    return settings, questions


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
