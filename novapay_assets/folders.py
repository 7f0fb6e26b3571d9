"""The landing folders, and the columns that have a meaning in each.

Settings, the reader, bronze's schema and the command line all follow from this. It imports next to nothing,
so that `novapay --help` stays quick.
"""

from typing import Literal, NamedTuple

# An id is text that no mask may change, and a code is text in capitals.
Reading = Literal["text", "id", "code", "currency", "amount", "rate", "time", "date", "flag"]


class Column(NamedTuple):
    name: str
    read_as: Reading
    description: str
    # A table whose header lacks it is refused.
    required: bool = False
    # Other names under which files give it.
    also: tuple[str, ...] = ()
    # A required column that it may stand in for.
    instead_of: str | None = None
    # False where the folder's own reader, in `ingestion/mapping/records.py`, keeps it in another way.
    stored: bool = True


class LandingFolder(NamedTuple):
    # The column of bronze that holds a record's values, and its description.
    stored_as: str
    description: str
    columns: tuple[Column, ...]
    # Its files state current values, so content that comes back after another file is a change back.
    states_values: bool = False
    # Each file states the whole. So one that adds lines to an outdated file is read from its start.
    is_snapshot: bool = False


_CURRENCY = Column("currency", "currency", "The ISO 4217 code, in capitals.", required=True, also=("devise",))
_MERCHANT_NAME = Column(
    "merchant_name", "text", "The merchant's name.", also=("libelle_marchand", "libelle_du_marchand")
)
_DECIDED_AT = Column("decided_at", "text", "When. It makes the bytes of each file its own.", stored=False)
_TRANSACTION = (
    Column("transaction_id", "id", "The provider's id, unique within a feed.", required=True),
    Column("amount", "amount", "In the transaction's currency.", required=True, also=("montant",)),
    _CURRENCY,
    Column(
        "transaction_date",
        "time",
        "When the transaction took place.",
        required=True,
        also=("date_transaction", "date_de_transaction"),
    ),
    Column("customer_id", "id", "Who paid."),
    Column("merchant_id", "id", "Who was paid."),
    _MERCHANT_NAME,
    Column("type", "text", "payment, refund, chargeback, fee, payout or other."),
    Column("status", "text", "approved or declined; or pending, where a layout or `values` says so."),
    Column("country", "code", "Where the transaction took place."),
    Column("channel", "text", "How it was made, such as online."),
    Column("original_transaction_id", "id", "The payment that a refund or a chargeback is about."),
    Column("direction", "text", "in to the provider's account, or out of it."),
    Column("settled_amount", "amount", "The amount as the provider converted it, before its fee."),
    Column("settled_currency", "currency", "The currency of the account that it moved."),
    Column("provider_fee", "amount", "The fee on this row, in the settled currency. Positive is a cost."),
    Column("payout_id", "id", "The payout that this row is, or is paid by."),
    Column("merchant_reference", "id", "The merchant's own id for the payment."),
    Column("dispute_reason", "text", "Why a chargeback was raised."),
    Column("bank_reference", "id", "Of a payout: what the bank's line will carry, if not its id."),
)
# A report's own arithmetic. These are no values of a transaction: a resend may state others.
_STATED = (
    Column("stated_net", "amount", "The row's signed effect on the account, after its fee.", stored=False),
    Column("stated_rate", "rate", "Units of the settled currency for one of the amount's.", stored=False),
    Column("stated_balance", "amount", "The account's balance after this row.", stored=False),
)

# In the order in which a backlog is worked off: what transactions are judged against comes first.
FOLDERS = {
    "fx": LandingFolder(
        "quotes",
        "A rate record's quotes: a line of the ECB's holds many.",
        (
            _CURRENCY,
            Column("rate_date", "date", "The day that the quote is for.", required=True),
            Column("rate", "rate", "Euros per unit, if quoted so.", required=True),
            Column("per_eur", "rate", "Units per euro, if quoted so.", instead_of="rate"),
        ),
        states_values=True,
    ),
    "merchants": LandingFolder(
        "merchant",
        "A merchant's values.",
        (
            Column("merchant_id", "id", "The merchant's id, across feeds.", required=True),
            _MERCHANT_NAME._replace(required=True),
            Column("category", "text", "Its line of business."),
            Column("country", "code", "Its country."),
        ),
        states_values=True,
        is_snapshot=True,
    ),
    "customers": LandingFolder(
        "customer",
        "A customer change's values.",
        (
            Column("customer_id", "id", "The customer's id, across feeds.", required=True),
            Column("effective_at", "time", "When the change took effect, if the record says."),
            Column("deleted", "flag", "Whether the record closes the customer."),
            Column("country", "code", "The customer's country.", stored=False),
            Column("segment", "text", "The customer's commercial segment.", stored=False),
            Column("risk_level", "text", "The customer's risk level.", stored=False),
            Column("kyc_status", "text", "The state of the identity check.", stored=False),
        ),
        states_values=True,
        is_snapshot=True,
    ),
    "labels": LandingFolder(
        "label",
        "A label's values.",
        (
            Column("transaction_id", "id", "The transaction that is judged.", required=True),
            Column("feed", "text", "Its feed, if the label says."),
            Column("is_fraud", "flag", "The verdict.", required=True),
            Column("labelled_at", "time", "When the verdict was known.", also=("labeled_at",)),
            Column("reason", "text", "Why."),
            Column("decided_by", "text", "The analyst, if it is a verdict on what the queue showed."),
        ),
        states_values=True,
    ),
    "lists": LandingFolder(
        "list_entry",
        "A list entry's values.",
        (
            Column("list", "text", "The list's name.", required=True),
            Column("value", "id", "What is listed. A card's number becomes its token.", required=True),
            Column("expires_at", "time", "It counts for transactions before this, or else for all."),
            Column("removed", "flag", "Whether the record takes the value off the list."),
            Column("reason", "text", "Why."),
            Column("decided_by", "text", "Who decided."),
            _DECIDED_AT,
        ),
        states_values=True,
    ),
    "bank": LandingFolder(
        "bank_line",
        "A bank line's values.",
        (
            Column(
                "account", "id", "The account, in capitals and without spaces.", required=True, also=("iban",)
            ),
            Column("booking_date", "date", "The day on which the bank booked it.", required=True),
            Column(
                "amount", "amount", "A credit is plus, and a debit minus.", required=True, also=("montant",)
            ),
            _CURRENCY,
            Column("text", "text", "What the bank says of it.", also=("description", "libelle")),
            Column("direction", "text", "in for a credit, and out for a debit.", stored=False),
            Column(
                "status", "text", "booked, pending or cancelled. Only a booked line counts.", stored=False
            ),
        ),
    ),
    "decisions": LandingFolder(
        "decision",
        "A decision's values.",
        (
            Column("action", "text", "write_off, fix, accept, restate, void, match or close.", required=True),
            Column("decided_by", "text", "Who decided.", required=True),
            _DECIDED_AT,
            Column("reason", "text", "Why.", required=True),
            Column("record_id", "id", "The record decided on. In a match, the bank line."),
            Column("feed", "text", "The feed of transaction_id."),
            Column("file", "text", "The file to void."),
            Column(
                "check_name",
                "text",
                "The check that an accept clears. Without it, all that report the record.",
            ),
            Column("period", "text", "The month to close, such as 2026-03."),
            Column("total", "amount", "The total in euros at which it is closed.", stored=False),
            Column("fees", "amount", "The fees in euros at which it is closed.", stored=False),
            Column("signed", "text", "What a close showed, as JSON: the figures, and what was still open."),
            *(column._replace(required=False) for column in _TRANSACTION),
        ),
    ),
    "transactions": LandingFolder("transaction", "A transaction's values.", (*_TRANSACTION, *_STATED)),
}

KINDS = tuple(FOLDERS)
COLUMNS = {kind: tuple(column.name for column in folder.columns) for kind, folder in FOLDERS.items()}
# What a fix can give, and what two records of one id are compared by.
TRANSACTION_COLUMNS = tuple(column.name for column in _TRANSACTION)
# The attributes that have columns of their own in `customer_scd2`.
CUSTOMER_ATTRIBUTES = tuple(column for column in FOLDERS["customers"].columns if not column.stored)
