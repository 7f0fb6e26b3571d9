"""The marts. Each is a function of the lake at a batch: published in parts, or asked as of then."""

from novapay_assets.marts.definitions import alerts, books, journal, latency, quarantine, settlement

# Latency comes last, so that it times the others.
MARTS = (
    books.TRANSACTIONS,
    books.DAILY_TOTALS,
    books.MERCHANTS,
    settlement.BALANCES,
    settlement.UNSETTLED_SALES,
    journal.LINES,
    alerts.ALERTS,
    quarantine.BACKLOG,
    latency.LATENCY,
)
