"""Reads the providers' and customers' own fields (`extra` and `customer_attributes`) for a policy."""

import re
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.cards.detection import secret_kind
from novapay_assets.ingestion.mapping.columns import name_words
from novapay_assets.ingestion.values.texts import keep_where, map_distinct, matches
from novapay_assets.lake.schema import TEXT, TEXT_MAP


class Identity(NamedTuple):
    """A feature, such as the device, that is a field of `extra` under whichever name the provider uses."""

    description: str
    # A regular expression for the field's name.
    names: str


_PAYER = "((customer|client|shopper|buyer|payer|user|billing|billing_details|from|remote|browser)_)?"
IDENTITIES = {
    "device": Identity(
        "The field device_id, device_fingerprint or the like.",
        "(.*_)?(device_?(id|fingerprint|hash|token|uuid)|browser_fingerprint|visitor_id)|device|fingerprint",
    ),
    "ip_address": Identity(
        "The field ip, ip_address, shopper_ip or the like.", f"{_PAYER}ip(_?addr(ess)?|_hash)?"
    ),
    "email": Identity(
        "The field email, customer_email or the like, in lower case.", f"{_PAYER}e_?mail(_?address|_hash)?"
    ),
    "card": Identity(
        "The field card_token, card_fingerprint or the like, or a card number's token.",
        "(.*_)?(card|cc)_?(token|fingerprint|hash|id|number|num|no)|card|pan",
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


def field(fields: pa.MapArray, name: str) -> pa.Array:
    """Returns one field of each row, several times faster than Arrow's look-up, which goes row by row."""
    at = np.append(pc.indices_nonzero(pc.equal(fields.keys, name)), len(fields.keys)).astype(np.int64)
    offsets = fields.offsets.to_numpy()
    first = at[at.searchsorted(offsets[:-1])]
    is_absent = (first >= offsets[1:]) | np.asarray(fields.is_null())
    cells = fields.items.take(pa.array(first, mask=is_absent)).cast(TEXT)
    # Thousands of cards share their last four digits.
    return (
        keep_where(cells, pc.invert(matches(cells, _LAST_FOUR_ALONE)))
        if secret_kind(name) == "number"
        else cells
    )


def names_of(identity: str, among: Iterable[str]) -> list[str]:
    """Returns the names in `among` that can supply an identity, the most specific first."""
    found = (name for name in among if re.fullmatch(IDENTITIES[identity].names, name))
    return sorted(found, key=lambda name: (name in _VAGUE, name))


def identity(extra: pa.MapArray, name: str) -> pa.Array:
    """Returns each row's device, IP address, email or card, from the first field that holds a real id."""

    def ids(field_name: str) -> pa.Array:
        cells = field(extra, field_name)
        is_id = pc.invert(matches(cells, _PLACEHOLDER))
        if field_name in _VAGUE:
            is_id = pc.and_not(pc.and_(is_id, matches(cells, _LOOKS_LIKE_ID)), matches(cells, _DEVICE_MODEL))
        return keep_where(cells, is_id)

    given = map(ids, names_of(name, extra.keys.unique().to_pylist()))
    found = reduce(pc.coalesce, given, pa.nulls(len(extra), TEXT))
    return pc.utf8_lower(found) if name == "email" else found
