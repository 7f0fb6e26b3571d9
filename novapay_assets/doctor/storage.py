"""Probes what a home stores: landing, the lake and its tables, the policy and the local warehouse."""

import os
import tempfile
from pathlib import Path

from novapay_assets.checks.findings import Finding
from novapay_assets.doctor.probe import Probes, failed, run_probe
from novapay_assets.formatting import counted
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.store import Lake
from novapay_assets.marts.publication import require_own_lake
from novapay_assets.pipeline.config import read_config
from novapay_assets.settings import Home


def _check_writable(location: str | Path) -> Finding:
    """Checks that a folder can be written or, if it is missing, that the first pass can create it."""
    nearest = next(each for each in (Path(location), *Path(location).parents) if os.path.lexists(each))
    try:
        with tempfile.TemporaryFile(dir=nearest, suffix=".tmp"):
            return Finding(True, f"{location} can be written")
    except OSError as error:
        remedy = f"Make {nearest} a folder that this user can write."
        return failed(f"{location} cannot be written: {error.strerror}", remedy)


def _check_local_landing(location: str) -> Finding:
    if not Path(location).is_dir():
        return failed(
            f"{location} is not a folder", "Run `novapay init`, or correct `landing` in novapay.toml."
        )
    entries = list(open_folder(location).list())
    unreadable = [
        each.path for each in entries if each.read_error or not os.access(Path(location, each.key), os.R_OK)
    ]
    if unreadable:
        summary = f"{counted(len(unreadable), 'file')} in {location} cannot be read"
        return Finding(False, summary, "error", unreadable[:10], "Give this user access, or remove them.")
    return Finding(True, f"{location} can be read, and holds {counted(len(entries), 'file')}")


def _check_landing(home: Home) -> Finding:
    if f"{home.lake}/".startswith(f"{home.landing}/"):
        summary = f"the lake, {home.lake}, is inside landing, so each pass would find the last one's files"
        return failed(summary, "Set `landing` and `lake` to folders side by side.")
    if home.landing.startswith("gs://"):
        from novapay_assets.doctor import gcs

        return gcs.check_landing(home.landing)
    return _check_local_landing(home.landing)


def _check_lake(location: str) -> Finding:
    if location.startswith("gs://"):
        from novapay_assets.doctor import gcs

        return gcs.check_lake(location)
    return _check_writable(location)


def _check_tables(home: Home) -> Finding:
    lake = Lake.of(home)
    require_own_lake(home, lake)
    if not lake.exists:
        return Finding(True, "none yet: the first pass creates them")
    lake.assert_intact()
    return Finding(True, f"all {len(lake.tables)} open, at batch {CommitLog(lake).head}")


def _check_policy(home: Home, has_lake: bool) -> Finding:
    config = read_config(home, CommitLog(Lake.of(home)).last if has_lake else None)
    if config.policy_error:
        return failed(config.policy_error, "Fix the policy. Until then, scoring uses the last valid one.")
    return Finding(True, f"version {config.policy_version} is valid")


def probes(home: Home) -> Probes:
    """Yields a finding for each location. The tables are opened only if the lake can be reached."""
    yield "landing", run_probe(lambda: _check_landing(home))
    yield "lake", (lake := run_probe(lambda: _check_lake(home.lake)))
    if lake.passed:
        yield "tables", (lake := run_probe(lambda: _check_tables(home)))
    yield "policy", run_probe(lambda: _check_policy(home, lake.passed))
    if not home.settings.bigquery.project:
        yield "warehouse", _check_writable(home.warehouse)
