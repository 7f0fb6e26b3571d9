"""Decides whether an id, a reference or an account that looks like a card number really is one.

One in ten long numbers that start like a card passes the Luhn test by chance. So if at least half of a
column's values of the same shape fail the test, they are all ids. Without that evidence, or the setting
`ids_look_like_cards`, a value that passes the test is treated as a card and is not stored.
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

# Providers generate these ids, and NOVAPAY generates record_id, so nobody can have typed a card into them.
_GENERATED = ("transaction_id", "original_transaction_id", "payout_id", "record_id")
# Masking could merge two merchants into one, so the file is refused instead.
_NEVER_MASKED = "merchant_id"
# Counting stops for a proven shape once this many of its values have failed the Luhn test.
_ENOUGH_EVIDENCE = 200

# One of our columns, a colon, and the shape of some of its values, as in "account:9999 9999 9999 9999".
Shape = str
# For each shape, how many distinct values pass for a card (True), and how many fail the Luhn test (False).
Tally = Counter[tuple[Shape, bool]]


def shape_of(column: str, text: str) -> Shape:
    """Returns a value's shape, in which each digit is 9 and each letter is a."""
    return f"{column}:" + re.sub(r"\d", "9", re.sub(r"[^\W\d]", "a", text.strip(SPACES)))[:80]


def guarded(mapping: ColumnMapping, source: Source) -> dict[str, str]:
    """Returns the fields whose card-like values need evidence, each with the column that it is mapped to."""
    if source.settings.ids_look_like_cards:
        return {}
    columns = [name for name in IDS if name not in (*_GENERATED, *TOKENISED)]
    if isinstance(source.settings, Feed) and source.settings.settles:
        # In a feed that settles a shop's sales, this column holds the shop's generated transaction_id.
        columns.remove("merchant_reference")
    exempt = mapping.of((*_GENERATED, *TOKENISED))
    return {field: column for column in columns for field in mapping.of([column]) if field not in exempt}


def _passes_for_card(text: str) -> bool:
    return bool(detection.card_in_id(text)) and not detection.is_iban(text)


def _is_proven(tally: Tally, shape: Shape) -> bool:
    """Returns whether the tally shows that the values of this shape are ids."""
    return tally[shape, False] >= max(tally[shape, True], 1)


def count(tally: Tally, column: str, cells: pa.Array) -> None:
    """Adds the card-like values of one column to the tally."""
    for text in matching(cells, detection.MAYBE_CARD):
        shape = shape_of(column, text)
        if tally[shape, False] < _ENOUGH_EVIDENCE or not _is_proven(tally, shape):
            is_card = _passes_for_card(text)
            tally[shape, is_card] += is_card or detection.starts_as_card(text)


def proven(tally: Tally, shapes: Iterable[Shape]) -> frozenset[Shape]:
    """Returns those of the shapes that the tally shows to be ids."""
    return frozenset(shape for shape in shapes if _is_proven(tally, shape))


def unproven(tally: Tally, known: Collection[Shape] = ()) -> list[Shape]:
    """Returns the shapes whose card-like values are treated as cards, apart from the `known` id shapes."""
    shapes = {shape for shape, is_card in +tally if is_card}
    return sorted(shapes - proven(tally, shapes) - set(known))


def masked(column: str, text: str, shapes: Collection[Shape]) -> str:
    """Masks a value if it passes for a card and has one of the unproven `shapes`."""
    if not (shape_of(column, text) in shapes and _passes_for_card(text)):
        return text
    if column == "account" and (number := detection.card_in_id(text)):
        # An account also keeps its first six digits, as the card schemes allow, so that accounts stay
        # distinct.
        return number[:6] + "*" * (len(number) - 10) + number[-4:]
    return detection.mask_id(text)


def refusal(shapes: Iterable[Shape]) -> Refusal | None:
    """Returns a refusal if one of the unproven `shapes` is a merchant_id's, which cannot be masked."""
    if not any(shape.startswith(f"{_NEVER_MASKED}:") for shape in shapes):
        return None
    return Refusal(
        f"a {_NEVER_MASKED} passes for a card number, and nothing shows that it is none. If it is a card, "
        "take it out of the file. If it is an id, set ids_look_like_cards = true for this feed or folder."
    )
