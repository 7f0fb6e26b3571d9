"""What batches of format 1 ran under, and did not store. None of this may ever change."""

import json
from typing import Any

from novapay_assets.folders import KINDS
from novapay_assets.settings import Settings

_RULES = """
R01_UNKNOWN_CURRENCY R02_AMOUNT_MISSING R03_AMOUNT_NEGATIVE R04_UNKNOWN_MERCHANT R05_FUTURE_TIMESTAMP
"""
_COLUMNS = """
transaction_id amount currency transaction_date customer_id merchant_id merchant_name type status country
channel original_transaction_id
"""
COLUMNS = _COLUMNS.split()
_FEATURES = """
amount_eur currency country channel type status merchant local_hour customer_known customer_country
customer_segment customer_risk_level customer_kyc_status customer_hours_since_change customer_count_1h
customer_count_24h customer_count_30d customer_mean_30d amount_to_mean customer_large_count_24h
customer_large_count_7d customer_small_count_1h customer_declines_1h customer_merchants_24h
customer_countries_24h new_merchant new_country customer_minutes_since_last customer_frauds_7d
customer_frauds_30d merchant_frauds_7d merchant_frauds_30d merchant_labelled_30d merchant_fraud_run
merchant_fraud_run_days merchant_fraud_run_ordinary
"""
# These fill the columns of `batches` that are null in such a row.
BATCH: dict[str, Any] = {
    "rules": _RULES.split(),
    "types": ["payment", "refund"],
    "columns": COLUMNS,
    "features": _FEATURES.split(),
    "reader_since": 1,
    "format": 1,
}

_FILES: dict[str, Any] = {
    "columns": {},
    "values": {},
    "defaults": {},
    "records": None,
    "amount_unit": "major",
    "negative_is_refund": False,
    "date_format": None,
    "timezone": None,
    "decimal": None,
    "encoding": None,
    "escape": None,
    "header": None,
    "timezone_column": None,
    "ids_look_like_cards": False,
}
_FEED = {"on_conflict": "hold", "control": None, "expected_every_hours": None}
_FX = {"policy": "same_day", "calendar": "TARGET", "closed_days": []}
_QUARANTINE = {"warn_after_hours": 24, "fail_after_hours": 72, "warn_above_records": 1000}


def settings_from(stored: str) -> Settings:
    """A batch's settings. What it left out has the released default, whatever the default is today."""
    kept = json.loads(stored)
    folders = {kind: _FILES | kept.get("folders", {}).get(kind, {}) for kind in KINDS}
    feeds = {name: folders["transactions"] | _FEED | own for name, own in kept.get("feeds", {}).items()}
    sections = {
        "folders": folders,
        "feeds": feeds,
        "fx": _FX | kept.get("fx", {}),
        "quarantine": _QUARANTINE | kept.get("quarantine", {}),
    }
    return Settings.model_validate({"timezone": "Europe/Paris", "currencies": None} | kept | sections)
