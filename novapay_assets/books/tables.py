"""The two fates of a transaction record, silver or quarantine, and the decisions that move it."""

from novapay_assets.ingestion.tables import (
    DECISION,
    EXTRA,
    HINT,
    PROBLEM,
    STATED,
    TRANSACTION,
    TRANSACTION_VALUES,
)
from novapay_assets.lake.schema import (
    ARRIVED_AT,
    BATCH,
    BUSINESS_DATE,
    COUNT,
    DATE,
    EUROS,
    FEED,
    FILE,
    FLAG,
    LINE,
    POSITION,
    RATE,
    RAW,
    RECORD_ID,
    TEXT,
    TEXTS,
    TIME,
    TOTAL,
    Table,
    column,
)

_CAUSE = (
    column(
        "cause",
        TEXT,
        "file, rate, merchant, settings, fix, accept, write_off, replacement, reinstatement, "
        "restatement, settles, void or freed.",
    ),
    column("cause_id", TEXT, "The record_id of the decision or the resend that brought this about."),
)
_DECIDED_BY = column("decided_by", TEXT, "Who made the last decision on the record.")
_STATE = (
    column("rules_violated", TEXTS, "Every code that the record broke when it entered."),
    column("open_rules", TEXTS, "The codes that still hold it."),
    column("status", TEXT, "open, released, written_off, superseded or duplicate."),
    column("entered_at", TIME, "The start of the batch that held it."),
    column("left_at", TIME, "The start of the batch that closed it."),
    column("entered_batch", COUNT, "The batch that held it."),
    _DECIDED_BY,
)

SILVER = Table(
    "silver",
    "The books: one row per entry, in euros at the rate of its date. An entry never changes.",
    (
        RECORD_ID,
        FEED,
        *TRANSACTION_VALUES,
        BUSINESS_DATE,
        column("applied_rate", RATE, "Euros per unit; the rounded inverse where per_eur was quoted."),
        column("per_eur", RATE, "Units per euro, where the rate was quoted so."),
        column("rate_date", DATE, "The day of the quote; null for euros."),
        column("amount_eur", EUROS, "amount × rate, or amount ÷ per_eur, rounded once to the cent."),
        column("net_eur", EUROS, "Sales less refunds and chargebacks, before fees. Zero unless approved."),
        column("settled_rate", RATE, "applied_rate, for the settled currency."),
        column("settled_rate_date", DATE, "rate_date, for the settled currency."),
        column("fee_eur", EUROS, "The row's cost: its provider_fee, and a fee row's own amount."),
        column("fx_difference_eur", EUROS, "What the provider's conversion gained on the day's rates."),
        column("balance_change", TOTAL, "The effect on what the provider owes, in the settled currency."),
        column(
            "counts_in",
            TEXT,
            "both; or, where a provider settles a shop, sales for the shop's row and balance for its own.",
        ),
        *STATED,
        column("entry", TEXT, "booking, reversal or correction."),
        *_CAUSE,
        column(
            "revision", COUNT, "1, and one more each time it is booked again. A reversal has its entry's."
        ),
        EXTRA,
        column("fingerprint", COUNT, "A hash of the record's values, to tell a resend from a conflict."),
        FILE,
        LINE,
        POSITION,
        BATCH,
    ),
    is_sought_by_id=True,
)

QUARANTINE_EVENTS = Table(
    "quarantine_events",
    "A held record's whole state, each time that it changed: the facts behind quarantine.",
    (
        BATCH,
        POSITION,
        RECORD_ID,
        FEED,
        *_STATE,
        *_CAUSE,
        column("amended", FLAG, "Whether this event changed the record's values."),
        column("accepted", FLAG, "Whether a decision has accepted its date, so that R05 no longer holds it."),
        PROBLEM,
        HINT,
        ARRIVED_AT,
        FILE,
        LINE,
        RAW,
        column("transaction", TRANSACTION, "The record's values as they stand."),
    ),
)

QUARANTINE = Table(
    "quarantine",
    "One row per record that ever broke a rule, with what holds it or how it left.",
    (
        RECORD_ID,
        FEED,
        *(TRANSACTION.field(name) for name in ("transaction_id", "amount", "currency", "transaction_date")),
        *_STATE,
        PROBLEM,
        HINT,
        RAW,
        FILE,
        LINE,
        POSITION,
        column("batch", COUNT, "The batch that last changed it."),
    ),
    is_view=True,
)

# Only an upgrade writes it, and a lake that needs none does not have it.
ID_ALIASES = Table(
    "id_aliases",
    "The booked ids that today's reader spells otherwise, so that a resend still finds its booking.",
    (FEED, TRANSACTION.field("transaction_id"), column("booked_as", TEXT, "The id in silver.")),
)

DECISIONS = Table(
    "decisions",
    "Each decision that landed, with what came of it.",
    (
        BATCH,
        POSITION,
        column("decision_id", TEXT, "Its own record_id in bronze, and the cause_id of what it moved."),
        *map(DECISION.field, ("action", "decided_by", "reason", "record_id", "feed", "transaction_id")),
        *map(DECISION.field, ("file", "period", "payout_id", "check_name", "signed")),
        column("file_id", TEXT, "The file that it voided."),
        column("applied", FLAG, "False if it changed nothing."),
        column("outcome", TEXT, "What it did, or why it did not apply."),
        column("applied_at", TIME, "The start of its batch."),
        FILE,
        LINE,
    ),
)
