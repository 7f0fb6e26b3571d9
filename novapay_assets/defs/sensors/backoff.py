"""Lets the sensors skip most ticks when the lake is in a bucket, where a tick makes a hundred requests.

After an idle tick, the sensor's cursor keeps a hash of everything that could bring work. While that hash is
unchanged, later ticks skip. If the cursor is lost, the next tick simply does its full work. For a lake on a
disk, the cursor only saves comparing the UI with the lake.
"""

import hashlib
import json
import time
from contextlib import suppress

import dagster as dg

from novapay_assets.defs.resources import HomeResource
from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.landing.registry import retry_key
from novapay_assets.lake.storage.folders import open_folder

# A change that shows only in the lake, such as damage or a killed `novapay run`, is noticed within this time.
MAX_SKIP_SECONDS = 300


def state_hash(
    instance: dg.DagsterInstance, novapay: HomeResource, *, with_landing: bool = True
) -> str | None:
    """Hashes landing, the settings, the policy and the last run. Returns None if no tick may be skipped."""
    with suppress(NovapayError, OSError):
        home = novapay.open()
        if "://" in home.lake:
            runs = instance.get_run_records(limit=1, order_by="update_timestamp")
            seen = (
                sorted((each.key, each.stamp) for each in open_folder(home.landing).list())
                if with_landing
                else (),
                (home.settings, retry_key(home.settings), home.policy_file.read_bytes()),
                [(each.dagster_run.run_id, each.dagster_run.status) for each in runs],
            )
            return hashlib.sha256(repr(seen).encode()).hexdigest()[:16]
    return None


def cursor(state: str, reason: str) -> str:
    return json.dumps([state, time.time(), reason])


def still_idle(cursor: str | None, state: str | None) -> str | None:
    """Returns why the last full tick found nothing to do, if nothing has changed since."""
    # A cursor can be edited in the UI.
    with suppress(ValueError, TypeError):
        then, at, reason = json.loads(cursor or "")
        if state and state == then and 0 <= time.time() - at < MAX_SKIP_SECONDS:
            return str(reason)
    return None
