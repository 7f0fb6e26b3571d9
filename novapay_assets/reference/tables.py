"""What transactions are judged and scored against."""

from novapay_assets.folders import CUSTOMER_ATTRIBUTES
from novapay_assets.ingestion.tables import CUSTOMER, QUOTE, values_of
from novapay_assets.lake.schema import (
    ARRIVED_AT,
    BATCH,
    DATE,
    FLAG,
    LINE,
    POSITION,
    RATE,
    RECORD_ID,
    TEXT,
    TEXT_MAP,
    TIME,
    Table,
    column,
)

FX_RATES = Table(
    "fx_rates",
    "Every quote as published. A correction is a new row, so a booked amount can be explained.",
    (
        QUOTE.field("currency"),
        QUOTE.field("rate_date"),
        column("rate", RATE, "Euros per unit: as quoted, or the rounded inverse of per_eur."),
        QUOTE.field("per_eur"),
        column("source", TEXT, "The file that brought the quote."),
        POSITION,
        BATCH,
    ),
    folder="fx",
)

DOUBTED_QUOTES = Table(
    "doubted_quotes",
    "The quotes that have no effect, being implausible. Each batch that may change them lists all.",
    (
        *(field for field in FX_RATES.columns if field is not BATCH),
        LINE,
        RECORD_ID,
        column("last_rate", RATE, "Euros per unit, by the last quote in effect before it, if any."),
        column("last_date", DATE, "The day of that quote."),
        BATCH,
    ),
    folder="fx",
)

MERCHANTS = Table(
    "merchants",
    "Each version of each merchant. The last one names its transactions.",
    (*values_of("merchants"), POSITION, BATCH),
    folder="merchants",
)

LABELS = Table(
    "labels",
    "Verdicts on transactions. A score sees only those known before its transaction.",
    (*values_of("labels"), POSITION, BATCH),
    folder="labels",
)

LISTS = Table(
    "lists",
    "Each change to a list that a policy can ask. For one list and value, the last stands.",
    (*values_of("lists"), POSITION, BATCH),
    folder="lists",
)

CUSTOMER_CHANGES = Table(
    "customer_changes",
    "What each customer record stated: the facts behind customer_scd2.",
    (*CUSTOMER, ARRIVED_AT, POSITION, BATCH),
    folder="customers",
)

CUSTOMER_SCD2 = Table(
    "customer_scd2",
    "Each customer's history, as intervals with no overlap.",
    (
        CUSTOMER.field("customer_id"),
        *(column(each.name, TEXT, each.description) for each in CUSTOMER_ATTRIBUTES),
        column("attributes", TEXT_MAP, "Any other attribute."),
        column("valid_from", TIME, "When this version took effect; null if it holds from the start."),
        column("valid_to", TIME, "When it ended, exclusive; null while current."),
        column("is_current", FLAG, "Whether this is the customer's last version, and not deleted."),
    ),
    is_view=True,
)
