"""The tables of payouts: their current state, and the history of their states."""

from novapay_assets.books.tables import SILVER
from novapay_assets.lake.schema import (
    AMOUNT,
    BATCH,
    BUSINESS_DATE,
    COUNT,
    DATE,
    FEED,
    FLAG,
    TEXT,
    TOTAL,
    Table,
    column,
)

PAYOUT_FACTS = Table(
    "payout_facts",
    "The columns of a payout that come from the books, before it is matched at the bank.",
    (
        FEED,
        column("payout_id", TEXT, "The provider's id for the payout, or else its transaction_id."),
        BUSINESS_DATE,
        column("currency", TEXT, "The currency in which the payout was sent."),
        column("amount", AMOUNT, "The amount that was sent to the bank."),
        column(
            "unexplained",
            TOTAL,
            "The settled amount, less the balance_change of the rows paid out. Null if no row names it.",
        ),
        *map(SILVER.schema.field, ("provider_fee", "amount_eur", "bank_reference", "transaction_id")),
        column("record_id", TEXT, "The payout's record in the provider's report."),
        column("is_returned", FLAG, "Whether the provider reports that the payout was returned."),
    ),
)
PAYOUTS = Table(
    "payouts",
    "Each payout: whether its rows add up to it, and whether it has reached the bank.",
    (
        *PAYOUT_FACTS.columns,
        column("status", TEXT, "arrived, in_transit, ambiguous or returned."),
        column("matched_by", TEXT, "How it was matched to a bank line: reference, amount or decision."),
        column("bank_date", DATE, "The day on which the bank booked the payout."),
        column("bank_record_id", TEXT, "The record_id of the matched line in bank_lines."),
        column(
            "bank_amount",
            AMOUNT,
            "The amount that the bank booked. Only a decision can match another amount.",
        ),
        column("bank_currency", TEXT, "The currency of bank_amount."),
        BATCH,
    ),
    is_view=True,
)
PAYOUT_EVENTS = Table(
    "payout_events",
    "The history of each payout. A change adds one row that ends the old state, and one that begins the new.",
    (
        *PAYOUTS.columns,
        column("sign", COUNT, "1 where the state begins, and -1 where it ends."),
        column("since", COUNT, "The batch in which the state began."),
    ),
)
