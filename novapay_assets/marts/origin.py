"""The marts belong to the lake that they were published from.

A wrong `lake` setting would otherwise start a second lake, and publish it over them. A lake keeps its id when
it is moved, restored or rebuilt, so none of those is refused.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from novapay_assets.errors import UsageError
from novapay_assets.lake.storage.folders import LocalFolder
from novapay_assets.lake.store import Lake
from novapay_assets.settings import BigQuery, Home

# A copy of what BigQuery's watermark says of its lake, so that no pass has to wait for BigQuery.
BIGQUERY_ORIGIN = "bigquery.json"


def origin_of(lake: Lake) -> dict[str, Any]:
    """What a target keeps with each publication."""
    return {"lake": lake.identity, "lake_url": lake.url}


def is_from(origin: Mapping[str, Any], lake: Lake) -> bool:
    # The part after the slash changes with each rebuild.
    return origin["lake"].partition("/")[0] == (lake.identity or "").partition("/")[0]


def require_origin(origin: Mapping[str, Any], lake: Lake, marts: str, release: str) -> None:
    """Raises if the marts are another lake's. `release` says how to give them up."""
    if origin and not is_from(origin, lake):
        found = f"{lake.url} holds another one" if lake.exists else f"there is none at {lake.url}"
        where = f" at {origin['lake_url']}" if "lake_url" in origin else ""
        raise UsageError(
            f"The marts in {marts} were published from a lake{where}, but {found}. The marts were not "
            "changed. Correct `lake` in novapay.toml, or move or restore their lake to that place. "
            f"If you mean to leave their lake behind, {release}."
        )


def require_dataset_origin(origin: Mapping[str, Any], lake: Lake, settings: BigQuery) -> None:
    release = f"drop {settings.dataset}.novapay_watermark and remove {BIGQUERY_ORIGIN} from the home"
    require_origin(origin, lake, f"BigQuery ({_dataset(settings)})", release)


def _dataset(settings: BigQuery) -> str:
    return f"{settings.project}.{settings.dataset}"


def last_sent_to_bigquery(home: Home) -> dict[str, Any]:
    """Empty if this home has not published to the dataset that its settings now name."""
    try:
        origin = json.loads((home.path / BIGQUERY_ORIGIN).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return origin if origin["dataset"] == _dataset(home.settings.bigquery) else {}


def note_sent_to_bigquery(home: Home, lake: Lake) -> None:
    origin = origin_of(lake) | {"dataset": _dataset(home.settings.bigquery)}
    if origin != last_sent_to_bigquery(home):
        # In a home that cannot be written, the watermark still protects the marts.
        with suppress(OSError):
            LocalFolder(str(home.path)).write(BIGQUERY_ORIGIN, json.dumps(origin).encode())
