"""Bronze: each record as it came, beside its values as read under the settings of its batch."""

import pyarrow as pa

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

# Two records of one id are the same delivery when these are equal.
TRANSACTION_VALUES = (
    column("transaction_id", TEXT, "The provider's id, unique within a feed."),
    column("amount", AMOUNT, "In the transaction's currency."),
    column("currency", TEXT, "The ISO 4217 code, in capitals."),
    column("transaction_date", TIME, "When the transaction took place."),
    column("customer_id", TEXT, "Who paid."),
    column("merchant_id", TEXT, "Who was paid."),
    column("merchant_name", TEXT, "The merchant's name."),
    column("type", TEXT, "payment or refund."),
    column("status", TEXT, "approved or declined."),
    column("country", TEXT, "Where the transaction took place."),
    column("channel", TEXT, "How it was made, such as online."),
    column("original_transaction_id", TEXT, "The payment that a refund returns."),
)
EXTRA = column("extra", TEXT_MAP, "The record's other fields.")
TRANSACTION = pa.struct([*TRANSACTION_VALUES, EXTRA])

QUOTE = pa.struct(
    [
        column("currency", TEXT, "The ISO 4217 code, in capitals."),
        column("rate_date", DATE, "The day that the quote is for."),
        column("rate", RATE, "Euros per unit, if quoted so."),
        column("per_eur", RATE, "Units per euro, if quoted so."),
    ]
)

MERCHANT = pa.struct(
    [
        column("merchant_id", TEXT, "The merchant's id, across feeds."),
        column("merchant_name", TEXT, "The merchant's name."),
        column("category", TEXT, "Its line of business."),
        column("country", TEXT, "Its country."),
    ]
)

CUSTOMER = pa.struct(
    [
        column("customer_id", TEXT, "The customer's id, across feeds."),
        column("effective_at", TIME, "When the change took effect, if the record says."),
        column("deleted", FLAG, "Whether the record closes the customer."),
        column("attributes", TEXT_MAP, "The attributes that the record states. A null value clears one."),
    ]
)

LABEL = pa.struct(
    [
        column("transaction_id", TEXT, "The transaction that is judged."),
        column("feed", TEXT, "Its feed, if the label says."),
        column("is_fraud", FLAG, "The verdict."),
        column("labelled_at", TIME, "When the verdict was known."),
        column("reason", TEXT, "Why."),
    ]
)

DECISION = pa.struct(
    [
        column("action", TEXT, "write_off, fix, accept, restate, void or close."),
        column("decided_by", TEXT, "Who decided."),
        column("reason", TEXT, "Why."),
        column("record_id", TEXT, "The record decided on."),
        column("feed", TEXT, "The feed of transaction_id."),
        column("file", TEXT, "The file to void."),
        column("period", TEXT, "The month to close, such as 2026-03."),
        *TRANSACTION_VALUES,
    ]
)

# Which column holds a record's values, by its landing folder.
PARSED = {
    "transactions": column("transaction", TRANSACTION, "A transaction's values."),
    "fx": column("quotes", pa.list_(QUOTE), "A rate record's quotes: a line of the ECB's holds many."),
    "merchants": column("merchant", MERCHANT, "A merchant's values."),
    "customers": column("customer", CUSTOMER, "A customer change's values."),
    "labels": column("label", LABEL, "A label's values."),
    "decisions": column("decision", DECISION, "A decision's values."),
}
FIELDS = column("fields", TEXT_MAP, "The record's fields as text, under the names that the file gives them.")
PROBLEM = column("problem", TEXT, "Why the record is unusable; null if it is not.")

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
        *PARSED.values(),
    ),
)

ID = ["feed", "transaction_id"]
