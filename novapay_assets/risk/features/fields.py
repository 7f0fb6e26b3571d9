"""Reads the providers' and customers' own fields (`extra` and `customer_attributes`) for a policy."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.cards.detection import secret_kind
from novapay_assets.ingestion.mapping.columns import name_words
from novapay_assets.ingestion.values.texts import keep_where, map_distinct, matches
from novapay_assets.lake.schema import TEXT, TEXT_MAP


class Shortcut(NamedTuple):
    """A feature, such as the device, that is a field under whichever name the provider uses."""

    description: str
    # For each column that can have the field, a regular expression for the field's name.
    names: Mapping[str, str]


SIGN_UP = "signed_up_at"
_PAYER = "((customer|client|shopper|buyer|payer|user|billing|billing_details|from|remote|browser)_)?"
_CARD_NUMBER = "(.*_)?(card|cc)_?(number|num|no)|card|pan"
_ACCOUNT, _WHEN = "(account|customer|client|user|member)_", "(_(at|on|time|date|datetime|timestamp))?"
_SIGNED_UP = (
    f"(({_ACCOUNT})?(sign(ed)?_?up|registration|registered)|{_ACCOUNT}(created|creation|since)){_WHEN}"
)
SHORTCUTS = {
    "device": Shortcut(
        "The field device_id, device_fingerprint or the like.",
        {
            "extra": "(.*_)?(device_?(id|fingerprint|hash|token|uuid)|browser_fingerprint|visitor_id)"
            "|device|fingerprint"
        },
    ),
    "ip_address": Shortcut(
        "The field ip, ip_address, shopper_ip or the like.", {"extra": f"{_PAYER}ip(_?addr(ess)?|_hash)?"}
    ),
    "email": Shortcut(
        "The field email, customer_email or the like, in lower case.",
        {"extra": f"{_PAYER}e_?mail(_?address|_hash)?"},
    ),
    "card": Shortcut(
        "The field card_token, card_fingerprint or the like, or a card number's token.",
        {"extra": f"(.*_)?(card|cc)_?(token|fingerprint|hash|id)|{_CARD_NUMBER}"},
    ),
    "masked_card": Shortcut(
        "What a field such as card_number or card_last4 shows of the number. Different cards can share it.",
        {
            "extra": f"{_CARD_NUMBER}|masked_(card|pan)|last_?4"
            "|(.*_)?(card|cc|pan)_?(masked|summary|last_?(4|four).*)"
        },
    ),
    SIGN_UP: Shortcut(
        "The field signup_time, account_created or the like, or created_at in the customer's record.",
        {"extra": _SIGNED_UP, "customer_attributes": f"{_SIGNED_UP}|created{_WHEN}"},
    ),
}
# Values that unrelated payers share: a placeholder for no value, or a mostly masked number.
_PLACEHOLDER = r"(?i)^(unknown|none|null|nan|n/?a|undefined|[0.:-]+|127\.0\.0\.1|::1)$|\*\*|xxxx"
# A field with one of these names may hold a category, such as "mobile" or "visa", rather than an id.
_VAGUE, _LOOKS_LIKE_ID = ("device", "card"), r"^\S*\d\S*$|^\S{16,}$"
_DEVICE_MODEL = "(?i)^(sm-|iphone|ipad|pixel|moto|redmi|windows|android|ios|mac)"
_LAST_FOUR_ALONE = r"^[*xX•#. -]*[0-9]{4}$"


def plain_name(name: str) -> str:
    """Returns a field's name in snake_case, so that `Device ID`, `deviceId` and `device.id` are one field."""
    return "_".join(name_words(name)) or name


def with_plain_names(fields: pa.MapArray) -> pa.MapArray:
    """Renames each row's fields by `plain_name`. If two get the same name, the first is kept."""
    offsets = fields.offsets.to_numpy()
    keys, items = (each[offsets[0] : offsets[-1]] for each in (fields.keys, fields.items))
    names = map_distinct(keys, plain_name, TEXT).dictionary_encode()
    row = np.arange(len(fields)).repeat(np.diff(offsets))
    _, kept = np.unique(row * len(names.dictionary) + names.indices.to_numpy(), return_index=True)
    kept.sort()
    starts = pa.array(row[kept].searchsorted(np.arange(len(fields) + 1)), pa.int32())
    return pa.MapArray.from_arrays(starts, names.take(kept).cast(TEXT), items.take(kept), TEXT_MAP)


def _cells(fields: pa.MapArray, name: str) -> pa.Array:
    """Returns one field of each row, several times faster than Arrow's look-up, which goes row by row."""
    at = np.append(pc.indices_nonzero(pc.equal(fields.keys, name)), len(fields.keys)).astype(np.int64)
    offsets = fields.offsets.to_numpy()
    first = at[at.searchsorted(offsets[:-1])]
    is_absent = (first >= offsets[1:]) | np.asarray(fields.is_null())
    return fields.items.take(pa.array(first, mask=is_absent)).cast(TEXT)


def field(fields: pa.MapArray, name: str) -> pa.Array:
    """Returns one field of each row, as a condition sees it."""
    cells = _cells(fields, name)
    # Thousands of cards share their last four digits.
    return (
        keep_where(cells, pc.invert(matches(cells, _LAST_FOUR_ALONE)))
        if secret_kind(name) == "number"
        else cells
    )


def _usable(name: str, fields: pa.MapArray, field_name: str) -> pa.Array:
    """Returns the cells of a field that can be values of the shortcut `name`."""
    if name in ("masked_card", SIGN_UP):
        cells = _cells(fields, field_name)
        return cells if name == SIGN_UP else keep_where(cells, matches(cells, "[0-9]{4}"))
    cells = field(fields, field_name)
    is_id = pc.invert(matches(cells, _PLACEHOLDER))
    if field_name in _VAGUE:
        is_id = pc.and_not(pc.and_(is_id, matches(cells, _LOOKS_LIKE_ID)), matches(cells, _DEVICE_MODEL))
    return keep_where(cells, is_id)


def shortcut(rows: pa.RecordBatch, name: str) -> pa.Array:
    """Returns each row's text for a shortcut, from the most specific field that has a usable value."""
    found = pa.nulls(len(rows), TEXT)
    for column, pattern in SHORTCUTS[name].names.items():
        names = (each for each in rows[column].keys.unique().to_pylist() if re.fullmatch(pattern, each))
        for field_name in sorted(names, key=lambda each: (each in _VAGUE, each)):
            found = pc.coalesce(found, _usable(name, rows[column], field_name))
    return pc.utf8_lower(found) if name == "email" else found
