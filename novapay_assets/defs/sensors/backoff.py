"""Spares a lake in a bucket most of the sensors' looks, each of which makes a hundred requests.

On a disk, it spares only the comparison of the UI with the lake. A cursor says what an idle look saw.
Without one, a sensor only looks again.
"""

import hashlib
import json
import time
from contextlib import suppress

import dagster as dg

from novapay_assets.defs.resources import HomeResource
from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.landing.registry import tried_with
from novapay_assets.lake.storage.folders import open_folder

# What shows in the lake alone, such as damage or a `novapay run` that was killed, waits this long at most.
REST_SECONDS = 300


def signs(instance: dg.DagsterInstance, novapay: HomeResource, *, with_landing: bool = True) -> str | None:
    """Changes with landing, the settings, the policy and Dagster's runs. None where a look is due anyway."""
    with suppress(NovapayError, OSError):
        home = novapay.open()
        if "://" in home.lake:
            runs = instance.get_run_records(limit=1, order_by="update_timestamp")
            seen = (
                sorted((each.key, each.stamp) for each in open_folder(home.landing).list())
                if with_landing
                else (),
                (home.settings, tried_with(home.settings), home.policy_file.read_bytes()),
                [(each.dagster_run.run_id, each.dagster_run.status) for each in runs],
            )
            return hashlib.sha256(repr(seen).encode()).hexdigest()[:16]
    return None


def cursor(signs: str, reason: str) -> str:
    return json.dumps([signs, time.time(), reason])


def still_idle(cursor: str | None, signs: str | None) -> str | None:
    """Why the last look found nothing to do, if that still holds."""
    # A cursor can be edited in the UI.
    with suppress(ValueError, TypeError):
        then, at, reason = json.loads(cursor or "")
        if signs and signs == then and 0 <= time.time() - at < REST_SECONDS:
            return str(reason)
    return None
