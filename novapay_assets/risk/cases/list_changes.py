"""An analyst's change to a list: a file in landing, like any other."""

from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.errors import UsageError
from novapay_assets.ingestion.cards import detection
from novapay_assets.ingestion.landing.submissions import submit
from novapay_assets.ingestion.reader.source import card_key
from novapay_assets.lake.clock import now
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import versions
from novapay_assets.reference.tables import LISTS
from novapay_assets.risk.policy import parse_policy
from novapay_assets.risk.policy.loading import load_policy
from novapay_assets.settings import Home


def _as_stored(home: Home, value: str) -> str:
    if home.settings.for_files("lists", None).ids_look_like_cards or not detection.card_in_id(value):
        return value
    if not (key := card_key()):
        raise UsageError(
            "That is a card's number, and a list holds only its token. Nothing was written. Set "
            "NOVAPAY_CARD_KEY to the key that the passes have."
        )
    return detection.token(value, key)


def write_entry(
    home: Home,
    name: str,
    value: str,
    *,
    by: str,
    reason: str | None,
    expires_at: datetime | None = None,
    removed: bool = False,
) -> str:
    """Gives the file's path in landing."""
    entry = {
        "list": name,
        "value": _as_stored(home, value),
        "expires_at": expires_at and expires_at.isoformat(),
        "removed": removed,
        "reason": reason and detection.mask_text(reason),
        "decided_by": by,
        "decided_at": now().isoformat(),
    }
    return submit(home, "lists", "remove" if removed else "add", [entry])


def entries(snapshot: Snapshot, name: str | None) -> DataFrame:
    """Those that were not removed. Some may have expired."""
    changes = snapshot.upto(LISTS)
    last = versions.latest(
        changes.where(F.col("list") == name.lower()) if name else changes, ["list", "value"]
    )
    return last.where(~F.col("removed")).drop("removed", "position")


def has(home: Home, snapshot: Snapshot, name: str, value: str) -> bool:
    return not entries(snapshot, name).where(F.col("value") == _as_stored(home, value).lower()).isEmpty()


def asked_by_policy(home: Home, snapshot: Snapshot) -> set[str]:
    return parse_policy(load_policy(home, snapshot.commit_log.last).text).lists
