"""Removes what an export added to a text, so that each id or name has one spelling."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.reader.rows import each_distinct
from novapay_assets.lake.schema import TEXT

# These patterns mean the same in Arrow and in the engines, which both use them.
WRAPPED = '^="([^"]*)" *$'
ODD_SPACE, NO_WIDTH = "[\xa0\u2000-\u200a\u202f\u205f]", "[\xad\u200b\u2060\ufeff]"


def unwrapped(cells: pa.Array) -> pa.Array:
    """Turns ="007" into 007. Exports write such a formula to keep a spreadsheet from changing the text."""
    if not pc.starts_with(cells, '="').true_count:
        return cells
    return pc.replace_substring_regex(cells, WRAPPED, r"\1")


def plainly_spaced(cells: pa.Array) -> pa.Array:
    """Replaces special spaces with ordinary ones, and removes zero-width characters."""
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return pc.replace_substring_regex(pc.replace_substring_regex(cells, ODD_SPACE, " "), NO_WIDTH, "")


def composed(cells: pa.Array) -> pa.Array:
    """Writes each accented letter as one character, as most systems do. macOS may write it as two."""
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return each_distinct(cells, lambda text: unicodedata.normalize("NFC", text), TEXT)
