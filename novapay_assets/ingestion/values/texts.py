"""Operations on an Arrow column of text cells: matching, trimming, and undoing what an export added."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.lake.schema import TEXT, TEXT_MAP

# Below this number of rows, a call into Arrow costs more than the Python loop that it would replace.
FEW_ROWS = 300
# The characters that are trimmed from a cell: white space, and the padding that some exports add.
SPACES = " \t\n\r\f\v\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
# These patterns mean the same in Arrow and in the engines, which both use them.
TEXT_FORMULA = '^="([^"]*)" *$'
SPECIAL_SPACE, ZERO_WIDTH = "[\xa0\u2000-\u200a\u202f\u205f]", "[\xad\u200b\u2060\ufeff]"


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Returns whether the regular expression occurs in each cell. A null cell gives False."""
    return pc.match_substring_regex(cells, pattern).fill_null(False)


def distinct_matches(cells: pa.Array, pattern: str) -> Iterable[str]:
    """Returns the distinct values in which the regular expression occurs, in order of appearance."""
    if len(cells) < FEW_ROWS:
        return filter(re.compile(pattern).search, filter(None, dict.fromkeys(cells.to_pylist())))
    return cells.filter(matches(cells, pattern)).unique().to_pylist()


def map_distinct(cells: pa.Array, convert: Callable[[str], Any], result_type: pa.DataType) -> pa.Array:
    """Applies `convert` to the cells, calling it only once for each distinct value. Nulls stay null."""
    coded = cells.dictionary_encode()
    return pa.array([convert(text) for text in coded.dictionary.to_pylist()], result_type).take(coded.indices)


def keep_where(cells: pa.Array, where: pa.Array) -> pa.Array:
    """Returns the cells with null in each row in which `where` is not true."""
    return cells if where.true_count == len(cells) else pc.if_else(where, cells, pa.scalar(None, cells.type))


def trim_to_null(cells: pa.Array) -> pa.Array:
    """Trims each cell, and replaces a blank one with null."""
    trimmed = pc.utf8_trim(cells, SPACES)
    return keep_where(trimmed, pc.not_equal(trimmed, ""))


def row_major(present: Sequence[pa.Array], count: int) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Lists the cells that the masks in `present`, one for each column, select, in row-major order.

    Returns each row's offset in that list, each cell's column number, and each cell's index in the
    concatenated columns.
    """
    grid = np.empty((count, len(present)), bool)
    for at, column in enumerate(present):
        grid[:, at] = column.to_numpy(zero_copy_only=False)
    row, column = np.divmod(np.flatnonzero(grid), len(present) or 1)
    offsets = np.concatenate([[0], np.cumsum(grid.sum(axis=1))])
    return pa.array(offsets, pa.int32()), column, column * count + row


def as_map(
    columns: Mapping[str, pa.Array], count: int, blank_is_null: bool = False, null: pa.Array | None = None
) -> pa.MapArray:
    """Returns each row as a map from column name to cell, without its null cells.

    The rows marked in `null`, which must have no cells, get null instead of an empty map.
    """
    offsets, column, cell = row_major([cells.is_valid() for cells in columns.values()], count)
    values = pa.concat_arrays([*columns.values(), pa.array([], TEXT)]).take(cell)
    keys = pa.array(list(columns), TEXT).take(column)
    return pa.MapArray.from_arrays(
        offsets, keys, trim_to_null(values) if blank_is_null else values, TEXT_MAP, mask=null
    )


def strip_formula(cells: pa.Array) -> pa.Array:
    """Turns ="007" into 007. Exports write such a formula to keep a spreadsheet from changing the text."""
    if not pc.starts_with(cells, '="').true_count:
        return cells
    return pc.replace_substring_regex(cells, TEXT_FORMULA, r"\1")


def normalize_spaces(cells: pa.Array) -> pa.Array:
    """Replaces special spaces with ordinary ones, and removes zero-width characters."""
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return pc.replace_substring_regex(pc.replace_substring_regex(cells, SPECIAL_SPACE, " "), ZERO_WIDTH, "")


def compose_accents(cells: pa.Array) -> pa.Array:
    """Writes each accented letter as one character, as most systems do. macOS may write it as two."""
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return map_distinct(cells, lambda text: unicodedata.normalize("NFC", text), TEXT)
