"""Takes off a text what its export added, so that one id or name has one spelling."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.reader.rows import each_distinct
from novapay_assets.lake.schema import TEXT

# These patterns mean the same to Arrow and to the engines.
WRAPPED = '^="([^"]*)" *$'
ODD_SPACE, NO_WIDTH = "[\xa0\u2000-\u200a\u202f\u205f]", "[\xad\u200b\u2060\ufeff]"


def unwrapped(cells: pa.Array) -> pa.Array:
    """Out of the formula in which exports keep a spreadsheet from changing a text."""
    if not pc.starts_with(cells, '="').true_count:
        return cells
    return pc.replace_substring_regex(cells, WRAPPED, r"\1")


def plainly_spaced(cells: pa.Array) -> pa.Array:
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return pc.replace_substring_regex(pc.replace_substring_regex(cells, ODD_SPACE, " "), NO_WIDTH, "")


def composed(cells: pa.Array) -> pa.Array:
    """An accent is one character, as most systems write it, and not two, as macOS may."""
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return each_distinct(cells, lambda text: unicodedata.normalize("NFC", text), TEXT)
