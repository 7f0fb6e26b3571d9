"""Bronze: each record as it came, beside its values as read under the settings of its batch."""

import pyarrow as pa

from novapay_assets.folders import FOLDERS
from novapay_assets.lake.schema import (
    AMOUNT,
    ARRIVED_AT,
    BATCH,
    DATE,
    FEED,
    FILE,
    FLAG,
    LINE,
    POSITION,
    RATE,
    RAW,
    RECORD_ID,
    TEXT,
    TEXT_MAP,
    TIME,
    Table,
    column,
)

_TYPES = {"amount": AMOUNT, "rate": RATE, "time": TIME, "date": DATE, "flag": FLAG}


def values_of(kind: str) -> tuple[pa.Field, ...]:
    """The values that bronze keeps of a landing folder's records."""
    stored = (each for each in FOLDERS[kind].columns if each.stored)
    return tuple(column(each.name, _TYPES.get(each.read_as, TEXT), each.description) for each in stored)


# Two records of one id are the same delivery when these are equal.
TRANSACTION_VALUES = values_of("transactions")
EXTRA = column("extra", TEXT_MAP, "The record's other fields.")
# What a report says of itself, for the checks.
STATED = (
    column("stated_balance", AMOUNT, "The account's balance after this row, where its report states one."),
    column(
        "net_difference",
        AMOUNT,
        "The row's stated net, less what its amount, rate and fee give. Null if they agree.",
    ),
    column("is_provisional", FLAG, "True if its report calls it pending, though it has moved the balance."),
)
_LAYOUT = column("layout", TEXT, "The provider's layout that read it, if one did.")
KEYED_EXTRA = column(
    "keyed_extra", TEXT_MAP, "For scoring: extra, with a token for each card. Null where there is no card."
)
TRANSACTION = pa.struct([*TRANSACTION_VALUES, EXTRA, *STATED, _LAYOUT, KEYED_EXTRA])
_ATTRIBUTES = column(
    "attributes", TEXT_MAP, "The attributes that the record states. A null value clears one."
)
CUSTOMER = pa.struct([*values_of("customers"), _ATTRIBUTES])
QUOTE = pa.struct(values_of("fx"))
DECISION = pa.struct(values_of("decisions"))
BANK_LINE = pa.struct(
    [
        *values_of("bank"),
        column("format", TEXT, "camt.053, MT940 or table."),
        column("statement", TEXT, "Which of its file's statements it is in."),
        column("status", TEXT, "booked, pending or cancelled, if its table says. Only a booked line counts."),
    ]
)

# These hold more than their folder's columns.
_RECORDS = {"transactions": TRANSACTION, "fx": pa.list_(QUOTE), "customers": CUSTOMER, "bank": BANK_LINE}
# Which column holds a record's values, by its landing folder. Transactions, the most read, come first.
PARSED = {
    kind: column(folder.stored_as, _RECORDS.get(kind, pa.struct(values_of(kind))), folder.description)
    for kind, folder in sorted(FOLDERS.items(), key=lambda each: each[0] != "transactions")
}
FIELDS = column("fields", TEXT_MAP, "The record's fields as text, under the names that the file gives them.")
PROBLEM = column("problem", TEXT, "Why the record is unusable; null if it is not.")
HINT = column("hint", TEXT, "The field and the value that could not be read, if there is one.")

BRONZE = Table(
    "bronze",
    "Every record of every ingested file, as it came.",
    (
        BATCH,
        POSITION,
        RECORD_ID,
        column("kind", TEXT, "The landing folder."),
        FEED,
        FILE,
        LINE,
        ARRIVED_AT,
        column("_ingested_at", TIME, "The start of its batch."),
        RAW,
        FIELDS,
        PROBLEM,
        HINT,
        *PARSED.values(),
    ),
)

ID = ["feed", "transaction_id"]
