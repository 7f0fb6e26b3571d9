"""The lake's tables. Their schemas are fixed: a field that a provider adds goes into a map."""

from novapay_assets.books.tables import DECISIONS, QUARANTINE, QUARANTINE_EVENTS, SILVER
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.tables import BATCHES, COMMITS, FILES
from novapay_assets.reference.tables import CUSTOMER_CHANGES, CUSTOMER_SCD2, FX_RATES, LABELS, MERCHANTS
from novapay_assets.risk.tables import RISK_SCORES

TABLES = (
    BATCHES,
    COMMITS,
    FILES,
    BRONZE,
    FX_RATES,
    MERCHANTS,
    LABELS,
    CUSTOMER_CHANGES,
    CUSTOMER_SCD2,
    SILVER,
    QUARANTINE_EVENTS,
    QUARANTINE,
    DECISIONS,
    RISK_SCORES,
)
