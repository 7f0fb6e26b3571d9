"""Builds text columns with Arrow, and formats tables as CSV or JSON Lines.

For speed, only `as_quoted_csv` escapes values. The others need values with no comma or quote.
"""

import csv
import io
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def joined(*parts: str | pa.Array) -> pa.Array:
    """Concatenates the parts row by row."""
    return pc.binary_join_element_wise(*parts, "")


def digits(numbers: np.ndarray, width: int = 1) -> pa.Array:
    """Formats the numbers as text, padded with zeros to `width`."""
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def words(choices: Sequence[str], indices: np.ndarray) -> pa.Array:
    """Returns the choice at each index."""
    return pa.array(choices).take(indices.astype(np.int64))


def times(seconds: np.ndarray) -> pa.Array:
    """Formats Unix times as ISO 8601, in UTC."""
    spaced = pa.array(seconds, pa.timestamp("s")).cast(pa.string())
    return joined(pc.binary_replace_slice(spaced, 10, 11, "T"), "Z")


def as_csv(table: pa.Table) -> bytes:
    lines = pc.binary_join_element_wise(*table.columns, ",", null_handling="replace")
    return as_file([",".join(table.column_names), *lines.to_pylist()])


def as_quoted_csv(table: pa.Table) -> bytes:
    """Formats the table as CSV with quoting. It is slower than `as_csv`, but values may contain commas."""
    text = io.StringIO()
    writer = csv.DictWriter(text, table.column_names, lineterminator="\n")
    writer.writeheader()
    writer.writerows(table.to_pylist())
    return text.getvalue().encode()


def json_lines(table: pa.Table) -> list[str]:
    """Returns each row as a JSON object. `amount` is a JSON number, unless it is not numeric."""
    members = []
    for name in table.column_names:
        value = joined('"', table[name], '"')
        if name == "amount":
            value = pc.if_else(pc.match_substring_regex(table[name], r"^-?\d"), table[name], value)
        members.append(joined(f'"{name}":', value.fill_null("null")))
    return joined("{", pc.binary_join_element_wise(*members, ","), "}").to_pylist()


def as_file(lines: list[str]) -> bytes:
    return "\n".join([*lines, ""]).encode()
