"""Tells a card number that was typed as an id, a reference or an account from an id that only passes for one.

One in ten long numbers that start as a card does will pass the Luhn test. So where a column's other values of
the same shape mostly fail it, they are ids. Without that evidence, or a setting, such a value is not stored.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import pyarrow as pa

from novapay_assets.file_settings import Feed
from novapay_assets.ingestion.cards import detection
from novapay_assets.ingestion.mapping.columns import IDS, TOKENISED, ColumnMapping
from novapay_assets.ingestion.reader.rows import SPACES, matching
from novapay_assets.ingestion.reader.source import Refusal, Source

# Providers make these, and NOVAPAY the last, so nobody can have typed a card into them.
_GENERATED = ("transaction_id", "original_transaction_id", "payout_id", "record_id")
# Masked, two merchants could become one, so a file is refused rather than that.
_NEVER_MASKED = "merchant_id"
_ENOUGH = 200

# One of our columns, a colon, and the shape of some of its values, as in "account:9999 9999 9999 9999".
Shape = str
# By shape, how many distinct values pass for a card (True), and how many fail the Luhn test (False).
Tally = Counter[tuple[Shape, bool]]


def shape_of(column: str, text: str) -> Shape:
    return f"{column}:" + re.sub(r"\d", "9", re.sub(r"[^\W\d]", "a", text.strip(SPACES)))[:80]


def guarded(mapping: ColumnMapping, source: Source) -> dict[str, str]:
    """The fields that this is about, each with the column that it gives."""
    if source.settings.ids_look_like_cards:
        return {}
    columns = [name for name in IDS if name not in (*_GENERATED, *TOKENISED)]
    if isinstance(source.settings, Feed) and source.settings.settles:
        # It holds the shop's transaction_id.
        columns.remove("merchant_reference")
    exempt = mapping.of((*_GENERATED, *TOKENISED))
    return {field: column for column in columns for field in mapping.of([column]) if field not in exempt}


def _passes(text: str) -> bool:
    return bool(detection.card_in_id(text)) and not detection.is_iban(text)


def _is_proven(tally: Tally, shape: Shape) -> bool:
    return tally[shape, False] >= max(tally[shape, True], 1)


def count(tally: Tally, column: str, cells: pa.Array) -> None:
    for text in matching(cells, detection.MAYBE_CARD):
        shape = shape_of(column, text)
        if tally[shape, False] < _ENOUGH or not _is_proven(tally, shape):
            is_card = _passes(text)
            tally[shape, is_card] += is_card or detection.starts_as_card(text)


def proven(tally: Tally, shapes: Iterable[Shape]) -> frozenset[Shape]:
    return frozenset(shape for shape in shapes if _is_proven(tally, shape))


def unproven(tally: Tally, known: Collection[Shape] = ()) -> list[Shape]:
    """The shapes whose card-like values are taken for cards."""
    shapes = {shape for shape, is_card in +tally if is_card}
    return sorted(shapes - proven(tally, shapes) - set(known))


def masked(column: str, text: str, shapes: Collection[Shape]) -> str:
    if not (shape_of(column, text) in shapes and _passes(text)):
        return text
    if column == "account" and (number := detection.card_in_id(text)):
        # It keeps the first six digits too, as the card schemes allow, so that two accounts stay two.
        return number[:6] + "*" * (len(number) - 10) + number[-4:]
    return detection.mask_id(text)


def refusal(shapes: Iterable[Shape]) -> Refusal | None:
    if not any(shape.startswith(f"{_NEVER_MASKED}:") for shape in shapes):
        return None
    return Refusal(
        f"a {_NEVER_MASKED} passes for a card number, and nothing shows that it is none. If it is a card, "
        "take it out of the file. If it is an id, set ids_look_like_cards = true for this feed or folder."
    )
