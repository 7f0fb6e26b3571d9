"""Makes Delta tables on a local disk survive a power cut.

Delta writers do not call fsync. So NOVAPAY syncs the tables before each commit, and records the sizes of each
log's latest entries in `synced.json`. If a power cut leaves a version incomplete (a torn write) and that
version had not been synced yet, it is rolled back. If it had been synced, the table is reported as damaged.

An object store needs none of this, because it stores an object completely or not at all.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from novapay_assets.lake.storage.folders import INTERNAL_FOLDER, Folder, LocalFolder, sync_path
from novapay_assets.lake.tables import COMMITS

# Matches the name of a log entry, a checkpoint, or a checksum of either. The group is the version.
LOG_FILE = re.compile(r"\.?(\d{20})\.")
_FINISHED_LOG_FILE = re.compile(r"\d{20}\.(json|crc|checkpoint\.parquet)")
_PARQUET_MAGIC = b"PAR1"
_SYNCED = f"{INTERNAL_FOLDER}/synced.json"
# How many entries' sizes are recorded for each table. Upkeep writes a checkpoint more often than this, and no
# reader needs the entries before a checkpoint.
_SIZES_KEPT = 30


class _TornVersion(NamedTuple):
    """A version of a table whose log entry or data file is incomplete."""

    version: int
    problem: str


def file_problem(file: Path, size: int) -> str | None:
    """Returns what is wrong with a data file that should have this size, or None if it is intact."""
    try:
        with file.open("rb") as opened:
            if (found := opened.seek(0, os.SEEK_END)) != size:
                return f"has {found:,} bytes, not {size:,}"
            opened.seek(max(size - len(_PARQUET_MAGIC), 0))
            return None if opened.read() == _PARQUET_MAGIC else "has lost its content"
    except FileNotFoundError:
        return "is missing"


class _Log:
    """A table's `_delta_log` folder, read as plain files because Delta may be unable to open it."""

    def __init__(self, folder: LocalFolder, name: str) -> None:
        self.table = Path(folder.url, name)
        self.path = self.table / "_delta_log"
        self.checkpoint_pointer = self.path / "_last_checkpoint"
        names = sorted(os.listdir(self.path)) if self.path.is_dir() else []  # noqa: PTH208
        self.files = {name: int(found[1]) for name in names if (found := LOG_FILE.match(name))}
        # A checksum or a checkpoint proves that its version was written, even if the entry itself is lost.
        entries = [version for name, version in self.files.items() if _FINISHED_LOG_FILE.fullmatch(name)]
        self.oldest, self.newest = min(entries, default=0), max(entries, default=-1)

    def size(self, version: int) -> int:
        """Returns the size in bytes of a version's entry, or 0 if the entry is missing."""
        with suppress(FileNotFoundError):
            return (self.path / f"{version:020}.json").stat().st_size
        return 0

    def actions(self, version: int) -> list[dict[str, Any]]:
        """Returns a version's actions, or none if its entry is missing or torn. A valid entry has some."""
        try:
            lines = (self.path / f"{version:020}.json").read_bytes().splitlines()
            return [dict(json.loads(line)) for line in lines if line.strip()]
        except (FileNotFoundError, ValueError, TypeError):
            return []

    def sync(self, first: int) -> None:
        """Waits until version `first`, the later versions and their data files are on disk."""
        data = [
            self.table / unquote(action["add"]["path"])
            for version in range(max(first, self.oldest), self.newest + 1)
            for action in self.actions(version)
            if "add" in action
        ]
        log = [self.path / name for name, version in self.files.items() if version >= first]
        for path in (*data, self.table, *log, self.checkpoint_pointer, self.path):
            # Upkeep may have deleted an old file in the meantime, or a writer its temporary file.
            with suppress(FileNotFoundError):
                sync_path(path)
        if first <= 0:
            sync_path(self.table.parent)

    def last_checkpoint(self) -> int:
        """Returns the version of the last intact checkpoint, or -1 if there is none.

        Any later checkpoint is torn and is deleted. Nothing is lost, since the log's entries have the same
        information.
        """
        with suppress(FileNotFoundError):
            if not self.checkpoint_pointer.read_bytes().rstrip().endswith(b"}"):
                self.checkpoint_pointer.unlink()
        for name in reversed(self.files):
            if name.endswith(".checkpoint.parquet"):
                file = self.path / name
                with suppress(FileNotFoundError):
                    # A Parquet file also starts with the magic bytes, so one that is truncated to four bytes
                    # ends with them.
                    if (size := file.stat().st_size) > len(_PARQUET_MAGIC) and not file_problem(file, size):
                        return self.files[name]
                    self.checkpoint_pointer.unlink(missing_ok=True)
                    file.unlink()
        return -1

    def first_torn_version(self, last_committed: int, sizes: dict[int, int]) -> _TornVersion | None:
        """Returns the earliest torn version that is after `last_committed` or not covered by a checkpoint.

        `sizes` has the size that each entry had when it was synced.
        """
        torn_versions = []
        in_use: dict[str, tuple[int, int]] = {}
        first = max(min(self.last_checkpoint(), last_committed) + 1, self.oldest)
        for version in range(first, self.newest + 1):
            actions = self.actions(version)
            if not actions or self.size(version) < sizes.get(version, 0):
                torn_versions.append(
                    _TornVersion(version, f"entry {version} of its log is missing, empty or cut short")
                )
            for action in actions:
                if added := action.get("add"):
                    in_use[unquote(added["path"])] = version, added["size"]
                elif removed := action.get("remove"):
                    in_use.pop(unquote(removed["path"]), None)
        for path, (version, size) in in_use.items():
            if problem := file_problem(self.table / path, size):
                torn_versions.append(_TornVersion(version, f"{path} {problem}"))
        return min(torn_versions, default=None)

    def roll_back(self, first: int) -> None:
        """Deletes version `first` and all later versions from the log."""
        self.checkpoint_pointer.unlink(missing_ok=True)
        # Delete the newest first, so that another power cut leaves no gap in the log.
        for name in sorted(self.files, key=self.files.__getitem__, reverse=True):
            if self.files[name] >= first:
                (self.path / name).unlink(missing_ok=True)
        sync_path(self.path)


def _synced_sizes(folder: LocalFolder) -> dict[str, dict[int, int]]:
    """Returns the sizes of the synced log entries, by table and version. It is empty before any sync."""
    try:
        return {name: dict(sizes) for name, sizes in json.loads(folder.read(_SYNCED)).items()}
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
        return {}


def sync(folder: Folder, names: Iterable[str], *, just_created: bool = False) -> None:
    """Waits until these tables are on disk. The caller must hold the lock of their writer.

    Pass `just_created` for new or recreated tables, whose version numbers may have started again from 0.
    """
    if not isinstance(folder, LocalFolder):
        return
    before = _synced_sizes(folder)
    synced = dict(before)
    for name in names:
        sizes = {} if just_created else before.get(name, {})
        first = max(sizes, default=-1) + 1
        if not first or Path(folder.url, name, f"_delta_log/{first:020}.json").exists():
            log = _Log(folder, name)
            log.sync(first)
            sizes = sizes | {version: log.size(version) for version in range(first, log.newest + 1)}
            synced[name] = dict(sorted(sizes.items())[-_SIZES_KEPT:])
    if synced != before:
        folder.write(_SYNCED, json.dumps({name: [*synced[name].items()] for name in synced}).encode())


def sync_commits(folder: Folder) -> None:
    """Waits until the last three versions of `commits` are on disk.

    The writer, the publisher and the notifier all append to that table, so each also syncs what the other two
    may just have written.
    """
    if isinstance(folder, LocalFolder):
        log = _Log(folder, COMMITS.name)
        log.sync(log.newest - 2)


def sync_checkpoint(folder: Folder, name: str, version: int) -> None:
    """Waits until the checkpoint of this version is on disk."""
    if isinstance(folder, LocalFolder):
        _Log(folder, name).sync(version)


def _examine(folder: LocalFolder, name: str) -> tuple[_TornVersion | None, bool]:
    """Returns the table's first torn version, if any, and whether it may be rolled back."""
    # Read the sizes before the log.
    # Otherwise a commit made between the two reads would look like a lost entry.
    sizes = _synced_sizes(folder).get(name, {})
    log = _Log(folder, name)
    if name == COMMITS.name:
        # The newest version may always be rolled back unless it was recorded:
        # its step then simply runs again.
        last_committed = max([*sizes, log.newest - 1])
    elif sizes or log.newest == 0:
        # Whatever was not synced may be rolled back. That includes a lone first version, which has no rows.
        last_committed = max(sizes, default=-1)
    else:
        # With no record of what was synced, every version may have been committed.
        last_committed = log.newest
    if 0 <= log.newest < last_committed:
        lost = f"its log ends at entry {log.newest}, but entry {last_committed} was committed"
        return _TornVersion(last_committed, lost), False
    torn = log.first_torn_version(last_committed, sizes)
    return torn, bool(torn and torn.version > last_committed)


def has_lost_entries(folder: Folder, name: str) -> bool:
    """Returns whether the table's log has lost its latest synced entries."""
    if not isinstance(folder, LocalFolder):
        return False
    return _Log(folder, name).newest < max(_synced_sizes(folder).get(name, {}), default=-1)


def recover(folder: Folder, name: str) -> str | None:
    """Rolls back a torn write that was never committed. Returns the problem if a committed one is torn.

    Readers call this too. That is safe because only a power cut leaves a torn write, so no running writer is
    still working on it.
    """
    if not isinstance(folder, LocalFolder):
        return None
    torn, can_roll_back = _examine(folder, name)
    if can_roll_back:
        with folder.lock(f"{INTERNAL_FOLDER}/recovery.lock"):
            # Look again under the lock:
            # another process may have rolled it back and written that version again.
            torn, can_roll_back = _examine(folder, name)
            if torn and can_roll_back:
                _Log(folder, name).roll_back(torn.version)
                return None
    return torn.problem if torn else None
