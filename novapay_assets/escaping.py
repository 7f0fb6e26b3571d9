"""Escapes a provider's text, so that no terminal acts on its control codes and no spreadsheet runs it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from novapay_assets.formatting import as_json, json_value

# Control characters, and the Unicode marks that change the direction of text.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@]|\t")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")

Rows = Iterable[Mapping[str, Any]]


def escape(text: str) -> str:
    """Replaces each control character with its Unicode escape sequence."""
    return _CONTROL_CHARACTERS.sub(lambda code: f"\\u{ord(code[0]):04x}", text)


def _csv_cell(value: Any) -> str:
    """Formats a value for CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    if isinstance(value, str):
        is_formula = _FORMULA.match(value) and not _NUMBER.fullmatch(value)
        return ("'" if is_formula else "") + escape(value.replace("\r\n", "\n"))
    plain = json_value(value)
    return "" if plain is None else plain if isinstance(plain, str) else escape(as_json(plain))


def write_csv(rows: Rows, columns: Sequence[str], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    writer.writerows([_csv_cell(row[name]) for name in columns] for row in rows)


def as_spreadsheet(rows: Rows, columns: Sequence[str]) -> bytes:
    """Returns a CSV file with a byte order mark, without which Excel would assume its locale's code page."""
    write_csv(rows, columns, content := io.StringIO())
    return content.getvalue().encode("utf-8-sig")
