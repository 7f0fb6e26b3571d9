"""Decides which upkeep is due in a folder of Delta tables, and runs it.

Upkeep keeps the tables as fast after years as after a day. It runs at the end of each pass and each local
publication, does only a little each time, and changes no row.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from deltalake import DeltaTable

from novapay_assets.lake.delta.upkeep import housekeeping
from novapay_assets.lake.delta.upkeep.compaction import compact
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage import state_cache
from novapay_assets.lake.storage.folders import Folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UpkeepRule:
    """How one table is compacted, and how often."""

    table: Table
    # The column by which its files are ordered. None means no compaction, for a table that is replaced whole.
    by: str | None
    # A file is compacted only if all its values of that column are below this one.
    below: Any = None
    every_batches: int = 6


def maintain(
    folder: Folder, batch: int, rules: Sequence[UpkeepRule], open_table: Callable[[Table], DeltaTable]
) -> list[str]:
    """Runs the upkeep that is due by this batch. The caller must hold the lock of the tables' writer.

    Returns a line with the cause for each table whose most recent upkeep failed, in this call or before.
    """
    # Besides "batch", "failures" and "swept_at", the state has the version of each table's last checkpoint.
    state = state_cache.read(folder, "upkeep")
    state_before = dict(state)
    failures = state["failures"] = dict(state.get("failures", {}))
    previous_batch, state["batch"] = state.get("batch", 0), batch
    # Each table's schedule is offset by one batch, so that no single pass pays for all the tables.
    for offset, rule in enumerate(rules):
        if (batch + offset) // rule.every_batches == (previous_batch + offset) // rule.every_batches:
            continue
        name = rule.table.name
        with _recording_failure(name, failures):
            delta = open_table(rule.table)
            if rule.by:
                compact(delta, folder, rule.table, rule.by, rule.below)
            # A version below the last checkpoint's means that the table was created again or restored.
            if delta.version() > state.get(name, 1) + 1 or delta.version() < state.get(name, 0):
                housekeeping.checkpoint(delta, folder, name)
                state[name] = delta.version()
    if abs(time.time() - state.setdefault("swept_at", time.time())) >= housekeeping.FILE_GRACE_SECONDS:
        _delete_unused_files(folder, [rule.table for rule in rules], open_table)
        state["swept_at"] = time.time()
    if state != state_before:
        state_cache.save(folder, "upkeep", state)
    return [f"{name}: {cause}" for name, cause in failures.items()]


def _delete_unused_files(
    folder: Folder, tables: Sequence[Table], open_table: Callable[[Table], DeltaTable]
) -> None:
    """Deletes the files that were already unused a grace period ago, and records which are unused now."""
    unused_before = state_cache.read(folder, "unused")
    # A list that is dated in the future came from a wrong clock. Its age is unknown, so its files wait again.
    if unused_before.get("at", 0) > time.time():
        unused_before = {}
    # The list has its own time, because a kill before "swept_at" is saved makes this due again at once.
    if time.time() - unused_before.get("at", 0) < housekeeping.FILE_GRACE_SECONDS:
        return
    unused: dict[str, Any] = {}
    for table in tables:
        name = table.name
        with _recording_failure(name, {}):
            unused[name] = housekeeping.vacuum(open_table(table), folder, name, unused_before.get(name, []))
    state_cache.save(folder, "unused", unused | {"at": time.time()})
    housekeeping.delete_leftovers(folder, time.time())


@contextmanager
def _recording_failure(name: str, failures: dict[str, str]) -> Iterator[None]:
    """Logs and records an error in one table's upkeep instead of raising it, so that the others continue."""
    failures.pop(name, None)
    try:
        yield
    except Exception as error:
        failures[name] = cause = " ".join(str(error).split())[:300] or type(error).__name__
        log.warning("The upkeep of %s failed, and will be tried again later: %s", name, cause)
