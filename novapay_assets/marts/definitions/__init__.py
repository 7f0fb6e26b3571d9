"""The list of marts.

Each mart is a function of a snapshot. Publication uses it to compute the slices that changed, and `--as-of`
to compute the whole mart at an earlier batch.
"""

from novapay_assets.marts.definitions import alerts, books, fraud, journal, latency, quarantine, settlement

# Latency comes last, so that its publication time includes the time taken to compute the others.
MARTS = (
    books.TRANSACTIONS,
    books.DAILY_TOTALS,
    books.MERCHANTS,
    settlement.BALANCES,
    settlement.UNSETTLED_SALES,
    journal.LINES,
    alerts.ALERTS,
    fraud.DISPUTES,
    fraud.WEEKS,
    quarantine.BACKLOG,
    latency.LATENCY,
)
