"""`mart_disputes` and `mart_fraud_weeks`, for whoever manages fraud.

A late label or chargeback can change any of their rows. They are small and are computed from summaries, so
every publication replaces them entirely.
"""

from novapay_assets.lake.schema import COUNT, DATE, TEXT, Mart, column
from novapay_assets.marts.definitions.definition import Definition
from novapay_assets.risk import disputes, weeks

DISPUTES = Definition(
    Mart(
        "mart_disputes",
        "Each merchant's chargebacks against its payments, by month.",
        (
            column("month", DATE, "The month's first day."),
            column("merchant_id", TEXT, "The merchant's id. One that has none is identified by its name."),
            column("merchant_name", TEXT, "The merchant's name."),
            column("payments", COUNT, "Its approved payments in the month."),
            column("chargebacks", COUNT, "The chargebacks raised in the month, for any reason, even if won."),
            column(
                "dispute_percent", disputes.PERCENT, "chargebacks per hundred payments; null with no payment."
            ),
        ),
        sliced_by="month",
        is_full_refresh=True,
    ),
    lambda snapshot, _: disputes.by_merchant_and_month(snapshot),
)

WEEKS = Definition(
    Mart(
        "mart_fraud_weeks",
        "Volume, fraud, disputes and the analysts' work, by week.",
        weeks.COLUMNS,
        sliced_by="week",
        is_full_refresh=True,
    ),
    lambda snapshot, _: snapshot.lake.frame(weeks.by_week(snapshot)),
)
