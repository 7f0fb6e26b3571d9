"""Keeps a lake from publishing over the marts of another lake.

Each target stores its *origin*: the id of the lake that it was published from. Without that, a mistyped
`lake` setting would start a second lake and overwrite the marts. A lake keeps its id when it is moved,
restored or rebuilt, so none of those is refused.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from novapay_assets.errors import UsageError
from novapay_assets.lake.storage.folders import LocalFolder
from novapay_assets.lake.store import Lake
from novapay_assets.settings import BigQuery, Home

# A file in the home with a copy of the origin in BigQuery,
# so that a pass can check it without calling BigQuery.
BIGQUERY_ORIGIN = "bigquery.json"


def origin_of(lake: Lake) -> dict[str, Any]:
    """Returns the origin that a target stores with each publication from this lake."""
    return {"lake": lake.identity, "lake_url": lake.url}


def is_from(origin: Mapping[str, Any], lake: Lake) -> bool:
    # Ignore the part after the slash, which changes with each rebuild.
    return origin["lake"].partition("/")[0] == (lake.identity or "").partition("/")[0]


def require_origin(origin: Mapping[str, Any], lake: Lake, marts: str, how_to_reset: str) -> None:
    """Raises if the marts were published from another lake.

    For the message, `marts` says where they are, and `how_to_reset` how the user can discard them.
    """
    if origin and not is_from(origin, lake):
        found = f"{lake.url} holds another one" if lake.exists else f"there is none at {lake.url}"
        where = f" at {origin['lake_url']}" if "lake_url" in origin else ""
        raise UsageError(
            f"The marts in {marts} were published from a lake{where}, but {found}. The marts were not "
            "changed. Correct `lake` in novapay.toml, or move or restore their lake to that place. "
            f"To discard these marts and start from a new lake, {how_to_reset}."
        )


def require_dataset_origin(origin: Mapping[str, Any], lake: Lake, settings: BigQuery) -> None:
    """Raises if the marts in BigQuery were published from another lake."""
    how_to_reset = f"drop {settings.dataset}.novapay_watermark and remove {BIGQUERY_ORIGIN} from the home"
    require_origin(origin, lake, f"BigQuery ({_dataset(settings)})", how_to_reset)


def _dataset(settings: BigQuery) -> str:
    return f"{settings.project}.{settings.dataset}"


def saved_bigquery_origin(home: Home) -> dict[str, Any]:
    """Returns the home's copy of the origin, or {} if it has none for the configured dataset."""
    try:
        origin = json.loads((home.path / BIGQUERY_ORIGIN).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return origin if origin["dataset"] == _dataset(home.settings.bigquery) else {}


def save_bigquery_origin(home: Home, lake: Lake) -> None:
    """Saves the home's copy of the origin, after a publication to BigQuery."""
    origin = origin_of(lake) | {"dataset": _dataset(home.settings.bigquery)}
    if origin != saved_bigquery_origin(home):
        # If the home is read-only, the watermark table in BigQuery still protects the marts.
        with suppress(OSError):
            LocalFolder(str(home.path)).write(BIGQUERY_ORIGIN, json.dumps(origin).encode())
