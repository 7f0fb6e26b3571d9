"""Every asset check but `reconciliation`, which is a step."""

from novapay_assets.books.checks.entries import CHECKS as BOOKS
from novapay_assets.books.checks.quarantine import CHECKS as QUARANTINE
from novapay_assets.books.checks.share import CHECKS as SHARE
from novapay_assets.ingestion.checks.fields import CHECKS as FIELDS
from novapay_assets.ingestion.checks.landing import CHECKS as LANDING
from novapay_assets.ingestion.checks.silence import CHECKS as SILENCE
from novapay_assets.reference.checks import CHECKS as REFERENCE
from novapay_assets.risk.checks import CHECKS as RISK

CHECKS = (*LANDING, *FIELDS, *SHARE, *SILENCE, *REFERENCE, *QUARANTINE, *BOOKS, *RISK)
