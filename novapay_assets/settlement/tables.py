"""Payouts, and how they came to stand as they do."""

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

FACTS = Table(
    "payout_facts",
    "What the books alone say of a payout.",
    (
        FEED,
        column("payout_id", TEXT, "The provider's id for it; or else its row's transaction_id."),
        BUSINESS_DATE,
        column("currency", TEXT, "What it is sent in."),
        column("amount", AMOUNT, "What was sent to the bank."),
        column(
            "unexplained",
            TOTAL,
            "Its settled amount, less the balance_change of the other rows that name it. Null if none does.",
        ),
        *map(SILVER.schema.field, ("provider_fee", "amount_eur", "bank_reference", "transaction_id")),
        column("record_id", TEXT, "Its row in the provider's report."),
        column("is_returned", FLAG, "Whether the provider reports that it came back."),
    ),
)
PAYOUTS = Table(
    "payouts",
    "Each payout: whether its rows explain it, and whether it has reached the bank.",
    (
        *FACTS.columns,
        column("status", TEXT, "arrived, in_transit, ambiguous or returned."),
        column("matched_by", TEXT, "reference, amount or decision."),
        column("bank_date", DATE, "The day on which the bank booked it."),
        column("bank_record_id", TEXT, "Its line in bank_lines."),
        column("bank_amount", AMOUNT, "What the bank booked. It differs only after a decision."),
        column("bank_currency", TEXT, "The currency of that."),
        BATCH,
    ),
    is_view=True,
)
PAYOUT_EVENTS = Table(
    "payout_events",
    "Each state of each payout. A change ends the old state, and begins the new.",
    (
        *PAYOUTS.columns,
        column("sign", COUNT, "1 where the state begins, and -1 where it ends."),
        column("since", COUNT, "The batch in which it began."),
    ),
)
