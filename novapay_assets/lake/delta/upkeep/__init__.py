"""Keeps a folder of Delta tables as quick after years as after a day, a little at a time."""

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
from novapay_assets.lake.storage.folders import OWN, Folder

# No command works in scratch space for this long.
_SCRATCH_SECONDS = 2 * 86_400

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UpkeepRule:
    """What one table needs."""

    table: Table
    # The column that orders its files; None if each write replaces them all.
    by: str | None
    # Files that reach this value of it are left alone.
    below: Any = None
    every_batches: int = 6


@contextmanager
def _sparing_the_others(name: str, failures: dict[str, str]) -> Iterator[None]:
    failures.pop(name, None)
    try:
        yield
    except Exception as error:
        failures[name] = cause = " ".join(str(error).split())[:300] or type(error).__name__
        log.warning("The upkeep of %s was put off, and that of the other tables goes on: %s", name, cause)


def maintain(
    folder: Folder, batch: int, rules: Sequence[UpkeepRule], opened: Callable[[Table], DeltaTable]
) -> list[str]:
    """Does what has come due by this batch, and gives the tables whose last turn failed, with the cause.

    The caller holds the lock of the tables' writer.
    """
    note = state_cache.read(folder, "upkeep")
    before = dict(note)
    failures = note["failures"] = dict(note.get("failures", {}))
    last, note["batch"] = note.get("batch", 0), batch
    # The tables take turns, so that no pass pays for them all.
    for turn, rule in enumerate(rules):
        if (batch + turn) // rule.every_batches == (last + turn) // rule.every_batches:
            continue
        name = rule.table.name
        with _sparing_the_others(name, failures):
            delta = opened(rule.table)
            if rule.by:
                compact(delta, folder, rule.table, rule.by, rule.below)
            if delta.version() > note.get(name, 1) + 1 or delta.version() < note.get(name, 0):
                housekeeping.checkpoint(delta, folder, name)
                note[name] = delta.version()
    if abs(time.time() - note.setdefault("swept_at", time.time())) >= housekeeping.FILE_GRACE_SECONDS:
        _sweep(folder, [rule.table for rule in rules], opened)
        note["swept_at"] = time.time()
    if note != before:
        state_cache.keep(folder, "upkeep", note)
    return [f"{name}: {cause}" for name, cause in failures.items()]


def _sweep(folder: Folder, tables: Sequence[Table], opened: Callable[[Table], DeltaTable]) -> None:
    doomed = state_cache.read(folder, "unused")
    # A list from a clock that ran ahead has no known age, so its files wait again.
    if doomed.get("at", 0) > time.time():
        doomed = {}
    # The list has its own time: after a kill, the sweep may be due again at once.
    if time.time() - doomed.get("at", 0) < housekeeping.FILE_GRACE_SECONDS:
        return
    unused: dict[str, Any] = {}
    for table in tables:
        name = table.name
        with _sparing_the_others(name, {}):
            unused[name] = housekeeping.vacuum(opened(table), folder, name, doomed.get(name, []))
    state_cache.keep(folder, "unused", unused | {"at": time.time()})

    newest: dict[str, float] = {}
    drafts = []
    for entry in folder.list(OWN):
        if entry.key.startswith(f"{OWN}/scratch/"):
            space = "/".join(entry.key.split("/")[:3])
            newest[space] = max(newest.get(space, 0), entry.changed_at)
        elif entry.key.endswith(".tmp") and time.time() - entry.changed_at >= housekeeping.FILE_GRACE_SECONDS:
            drafts.append(entry.key)
    housekeeping.delete(folder, drafts)
    for space, changed_at in newest.items():
        if time.time() - changed_at >= _SCRATCH_SECONDS:
            folder.remove(space)
