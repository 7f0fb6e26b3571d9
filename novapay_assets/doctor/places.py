"""The policy, landing, the lake and the local warehouse."""

import os
import tempfile
from pathlib import Path

from novapay_assets.doctor.probe import Probes, failed, tried
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.findings import Finding
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.store import Lake
from novapay_assets.marts.publication import require_own_lake
from novapay_assets.pipeline.config import read_config
from novapay_assets.settings import Home
from novapay_assets.words import counted


def _writable(place: str | Path) -> Finding:
    """A folder that is missing is made by the first pass, in the nearest one above it."""
    nearest = next(each for each in (Path(place), *Path(place).parents) if os.path.lexists(each))
    try:
        with tempfile.TemporaryFile(dir=nearest, suffix=".tmp"):
            return Finding(True, f"{place} can be written")
    except OSError as error:
        remedy = f"Make {nearest} a folder that this user can write."
        return failed(f"{place} cannot be written: {error.strerror}", remedy)


def _local_landing(place: str) -> Finding:
    if not Path(place).is_dir():
        return failed(f"{place} is not a folder", "Run `novapay init`, or correct `landing` in novapay.toml.")
    entries = list(open_folder(place).list())
    unreadable = [
        each.path for each in entries if each.fault or not os.access(Path(place, each.key), os.R_OK)
    ]
    if unreadable:
        summary = f"{counted(len(unreadable), 'file')} in {place} cannot be read"
        return Finding(False, summary, "error", unreadable[:10], "Give this user access, or remove them.")
    return Finding(True, f"{place} can be read, and holds {counted(len(entries), 'file')}")


def _landing(home: Home) -> Finding:
    if f"{home.lake}/".startswith(f"{home.landing}/"):
        summary = f"the lake, {home.lake}, is inside landing, so each pass would find the last one's files"
        return failed(summary, "Set `landing` and `lake` to folders side by side.")
    if home.landing.startswith("gs://"):
        from novapay_assets.doctor import gcs

        return gcs.landing(home.landing)
    return _local_landing(home.landing)


def _lake(place: str) -> Finding:
    if place.startswith("gs://"):
        from novapay_assets.doctor import gcs

        return gcs.lake(place)
    return _writable(place)


def _tables(home: Home) -> Finding:
    lake = Lake.of(home)
    require_own_lake(home, lake)
    if not lake.exists:
        return Finding(True, "none yet: the first pass makes them")
    lake.assert_whole()
    return Finding(True, f"all {len(lake.tables)} open, at batch {CommitLog(lake).head}")


def _policy(home: Home, has_lake: bool) -> Finding:
    config = read_config(home, CommitLog(Lake.of(home)).last if has_lake else None)
    if config.policy_fault:
        return failed(config.policy_fault, "Mend it. Until then, scoring goes on under the last good policy.")
    return Finding(True, f"version {config.policy_version} is valid")


def probes(home: Home) -> Probes:
    yield "landing", tried(lambda: _landing(home))
    yield "lake", (lake := tried(lambda: _lake(home.lake)))
    if lake.passed:
        yield "tables", (lake := tried(lambda: _tables(home)))
    yield "policy", tried(lambda: _policy(home, lake.passed))
    if not home.settings.bigquery.project:
        yield "warehouse", _writable(home.warehouse)
