"""The limits on a file's size and shape, and the refusal for a file that exceeds each of them."""

from novapay_assets.ingestion.reader.source import Refusal
from novapay_assets.words import shortened

MIB = 2**20
MAX_FILE_BYTES = 1024 * MIB
MAX_UNPACKED_BYTES = 1024 * MIB
MAX_LINES = 20_000_000
MAX_RECORD_CHARS = MIB
MAX_FIELDS = 1000
# Names are limited because bronze stores the field names with every record.
MAX_NAME_CHARS = 500
MAX_NESTING = 32
# A sheet is loaded into memory whole, including its empty cells.
MAX_SHEET_CELLS = 20_000_000
# Scoring holds the lists in memory, and sends them to the executors inside a query.
MAX_LIST_ENTRIES = 1_000_000


def oversized() -> Refusal:
    return Refusal(f"it is larger than the limit of {MAX_FILE_BYTES // MIB:,} MiB. Split it.")


def record_too_long(line: int) -> Refusal:
    return Refusal(
        f"line {line}: a record is longer than the limit of {MAX_RECORD_CHARS // MIB} MiB. "
        "Send one record a line, without attachments."
    )


def too_many_fields() -> Refusal:
    return Refusal(f"it has more than the limit of {MAX_FIELDS:,} fields. Export fewer.")


def name_too_long(name: str) -> Refusal:
    return Refusal(
        f'the name of the field "{shortened(name)}" is longer than the limit of {MAX_NAME_CHARS} characters. '
        "Rename it."
    )


def too_many_lines() -> Refusal:
    return Refusal(f"it has more than the limit of {MAX_LINES:,} lines. Split it.")


def too_many_list_entries() -> Refusal:
    return Refusal(
        f"it has more than the limit of {MAX_LIST_ENTRIES:,} list entries. "
        "Give a fact about that many customers as an attribute, in landing/customers."
    )


def nested_too_deep(line: int) -> Refusal:
    return Refusal(f"line {line}: nested deeper than the limit of {MAX_NESTING} levels. Flatten it.")


def unpacked_too_large() -> Refusal:
    return Refusal(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // MIB:,} MiB. Split it.")
