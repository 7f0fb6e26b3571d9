"""Proposes a feed's settings as TOML. They are for a person to check, and are never applied.

What only a person can know is returned as questions, which become comments in the TOML.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.formatting import quoted
from novapay_assets.ingestion.mapping.columns import JOIN, ColumnMapping, map_columns, name_key
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.ingestion.suggest.candidates import Candidates, amounts_by_currency, time_field_for
from novapay_assets.ingestion.values.texts import matches
from novapay_assets.ingestion.values.times import HAS_TIME_OF_DAY
from novapay_assets.ingestion.values.transaction_types import TYPES

_MAX_SHOWN = 6
_CHOICES = {"type": TYPES, "status": ("approved", "declined")}
_SYNONYMS = {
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


def choices(found: Mapping[str, Candidates]) -> list[str]:
    """Returns a question for each column whose field is uncertain."""
    return [
        f"{'Choose one for' if len(each.fields) > 1 else 'If it is right, add to'} columns: "
        + " or ".join(f"{ours} = {_toml(field)}" for field in each.fields[:_MAX_SHOWN])
        for ours, each in found.items()
        if not each.is_sure
    ]


def currency_warnings(names: list[str], mapping: ColumnMapping) -> list[str]:
    """Says which currency field goes with which amount, while either column is still unmapped."""
    pairs = [f"{_toml(each)} goes with {_toml(own)}" for each, own in amounts_by_currency(names).items()]
    is_open = not {"amount", "currency"} <= set(mapping.fields)
    return (
        [f"Use the currency that goes with the amount: {', and '.join(pairs)}"] if pairs and is_open else []
    )


def _unmapped_time_of_day(fields: pa.Array, mapping: ColumnMapping) -> Iterator[str]:
    """Yields a question if the dates have no time of day, and an unmapped field seems to have it."""
    for day in mapping.origins("transaction_date"):
        clock = time_field_for(day, [name for name in mapping.unmapped if name.isprintable()])
        if clock and not matches(pc.map_lookup(fields, day, "first"), HAS_TIME_OF_DAY).true_count:
            yield f"All times are midnight unless columns has transaction_date = {_toml(day + JOIN + clock)}"


def _meaning_of(column: str, value: str) -> str | None:
    return next(
        (ours for ours, theirs in _SYNONYMS[column].items() if name_key(value) in theirs.split()), None
    )


def _unreadable_texts(records: pa.Table, ours: str, mapping: ColumnMapping) -> list[str]:
    """Returns the first few texts of a column that could not be read."""
    fields, parsed = records["fields"].combine_chunks(), records["transaction"].combine_chunks()
    texts = (
        pc.map_lookup(fields, name, "first").filter(parsed.field(ours).is_null())
        for name in mapping.of([ours])
    )
    return [
        text.strip()
        for each in texts
        for text in each.drop_null().unique().to_pylist()[:20]
        if name_key(text)
    ]


def _translation_question(ours: str, texts: Iterable[str]) -> list[str]:
    shown = ", ".join(quoted(text[:40]) for text in texts)
    choices = " or ".join(_CHOICES[ours])
    return [f"These are held until values.{ours} translates them to {choices}: {shown}"] if shown else []


def unknown_types(records: pa.Table, names: list[str], source: Source) -> list[str]:
    """Returns a question about the row types that a provider layout does not know. None is guessed."""
    return _translation_question("type", _unreadable_texts(records, "type", map_columns(names, source)))


def from_values(records: pa.Table, names: list[str], source: Source) -> tuple[dict[str, Any], list[str]]:
    """Returns the settings that the transactions' values suggest, and the questions that they leave open."""
    current, mapping = source.settings, map_columns(names, source)
    settings: dict[str, Any] = {}
    questions = []
    fields, parsed = records["fields"].combine_chunks(), records["transaction"].combine_chunks()
    for ours in _SYNONYMS:
        unknown = _unreadable_texts(records, ours, mapping)
        if meant := {text: each for text in unknown if (each := _meaning_of(ours, text))}:
            known = settings.get("values", current.values)
            settings["values"] = known | {ours: known.get(ours, {}) | meant}
        questions += _translation_question(ours, (text for text in unknown if text not in meant))
    amounts = parsed.field("amount").drop_null().to_pylist()
    if any(amount < 0 for amount in amounts):
        questions += [
            "negative_is_refund = true   # if the negative amounts are refunds. Without it, R03 holds them",
            "signed = true   # or this, if every amount's sign says which way it went",
        ]
    if (
        amounts
        and current.amount_unit == "major"
        and all(each % 1 == 0 and abs(each) >= 100 for each in amounts)
    ):
        questions.append('amount_unit = "minor"   # if the amounts, which are all whole, are in cents')
    if not {"merchant_id", "merchant_name"} & {*mapping.fields, *current.defaults}:
        questions.append(
            'defaults = { merchant_name = "Own shop" }   # without a merchant, R04 holds them all'
        )
    return settings, [*questions, *_unmapped_time_of_day(fields, mapping)]


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_bare(name)} = {_toml(inner)}" for name, inner in value.items()) + " }"
    return quoted(value)


def _bare(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def as_toml(section: Iterable[str], settings: Mapping[str, Any], questions: Iterable[str]) -> str:
    """Formats the settings as a TOML section, with the questions as comments."""
    lines = [
        f"[{'.'.join(map(_bare, section))}]",
        *(f"{name} = {_toml(value)}" for name, value in settings.items()),
    ]
    return "\n".join([*lines, *(f"# {' '.join(question.splitlines())}" for question in questions)])
