"""Carries Delta tables on a local disk through a power cut.

No Delta writer waits for the disk. So tables are synced before each commit, and `synced.json` keeps the
sizes of each log's last entries. A later version that a cut has torn is taken back. An earlier one is damage.
An object store needs none of this: it has an object whole, or not at all.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from novapay_assets.lake.storage.folders import OWN, Folder, LocalFolder, sync_path
from novapay_assets.lake.tables import COMMITS

# An entry of a table's log, a checkpoint, or a checksum of either. The group is its version.
LOG_FILE = re.compile(r"\.?(\d{20})\.")
_NO_DRAFT = re.compile(r"\d{20}\.(json|crc|checkpoint\.parquet)")
_MARK = b"PAR1"
_SYNCED = f"{OWN}/synced.json"
# Upkeep makes a checkpoint sooner than this, and no reader needs the entries before one.
_SIZES_KEPT = 30


class _Tear(NamedTuple):
    """A version of a table that is not whole."""

    version: int
    fault: str


def file_fault(file: Path, size: int) -> str | None:
    """What is wrong with a data file, which its table's log says has this size."""
    try:
        with file.open("rb") as opened:
            if (found := opened.seek(0, os.SEEK_END)) != size:
                return f"has {found:,} bytes, not {size:,}"
            opened.seek(max(size - len(_MARK), 0))
            return None if opened.read() == _MARK else "has lost its content"
    except FileNotFoundError:
        return "is missing"


class _Log:
    """A table's log, as files."""

    def __init__(self, folder: LocalFolder, name: str) -> None:
        self.table = Path(folder.url, name)
        self.path = self.table / "_delta_log"
        self.pointer = self.path / "_last_checkpoint"
        names = sorted(os.listdir(self.path)) if self.path.is_dir() else []  # noqa: PTH208
        self.files = {name: int(found[1]) for name in names if (found := LOG_FILE.match(name))}
        # A checksum or a checkpoint shows that its entry was written, though the entry may be lost.
        entries = [version for name, version in self.files.items() if _NO_DRAFT.fullmatch(name)]
        self.oldest, self.newest = min(entries, default=0), max(entries, default=-1)

    def size(self, version: int) -> int:
        with suppress(FileNotFoundError):
            return (self.path / f"{version:020}.json").stat().st_size
        return 0

    def actions(self, version: int) -> list[dict[str, Any]]:
        """Empty if the entry is missing or torn: a sound one has at least one action."""
        try:
            lines = (self.path / f"{version:020}.json").read_bytes().splitlines()
            return [dict(json.loads(line)) for line in lines if line.strip()]
        except (FileNotFoundError, ValueError, TypeError):
            return []

    def sync(self, first: int) -> None:
        """Waits until the disk has this version and the later ones, with their data files."""
        data = [
            self.table / unquote(action["add"]["path"])
            for version in range(max(first, self.oldest), self.newest + 1)
            for action in self.actions(version)
            if "add" in action
        ]
        log = [self.path / name for name, version in self.files.items() if version >= first]
        for path in (*data, self.table, *log, self.pointer, self.path):
            # Upkeep may have deleted an old file, and a writer its draft.
            with suppress(FileNotFoundError):
                sync_path(path)
        if first <= 0:
            sync_path(self.table.parent)

    def last_checkpoint(self) -> int:
        """Its version. A torn one is deleted on the way, since the log's entries say the same."""
        with suppress(FileNotFoundError):
            if not self.pointer.read_bytes().rstrip().endswith(b"}"):
                self.pointer.unlink()
        for name in reversed(self.files):
            if name.endswith(".checkpoint.parquet"):
                file = self.path / name
                with suppress(FileNotFoundError):
                    # A file that is cut after its first four bytes still ends with Parquet's mark.
                    if (size := file.stat().st_size) > len(_MARK) and not file_fault(file, size):
                        return self.files[name]
                    self.pointer.unlink(missing_ok=True)
                    file.unlink()
        return -1

    def first_tear(self, kept: int, sizes: dict[int, int]) -> _Tear | None:
        """Among the versions after `kept`, and those that no checkpoint covers."""
        tears = []
        in_use: dict[str, tuple[int, int]] = {}
        for version in range(max(min(self.last_checkpoint(), kept) + 1, self.oldest), self.newest + 1):
            actions = self.actions(version)
            if not actions or self.size(version) < sizes.get(version, 0):
                tears.append(_Tear(version, f"entry {version} of its log is missing, empty or cut short"))
            for action in actions:
                if added := action.get("add"):
                    in_use[unquote(added["path"])] = version, added["size"]
                elif removed := action.get("remove"):
                    in_use.pop(unquote(removed["path"]), None)
        for path, (version, size) in in_use.items():
            if fault := file_fault(self.table / path, size):
                tears.append(_Tear(version, f"{path} {fault}"))
        return min(tears, default=None)

    def take_back(self, first: int) -> None:
        self.pointer.unlink(missing_ok=True)
        # Newest first, so that a second cut leaves no gap.
        for name in sorted(self.files, key=self.files.__getitem__, reverse=True):
            if self.files[name] >= first:
                (self.path / name).unlink(missing_ok=True)
        sync_path(self.path)


def _synced(folder: LocalFolder) -> dict[str, dict[int, int]]:
    """By table and version. Empty until the first sync."""
    try:
        return {name: dict(sizes) for name, sizes in json.loads(folder.read(_SYNCED)).items()}
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
        return {}


def sync(folder: Folder, names: Iterable[str], *, anew: bool = False) -> None:
    """Waits until the disk has all of these tables. The caller holds the lock of their writer.

    `anew` is for tables that were just made, whose versions may start again.
    """
    if not isinstance(folder, LocalFolder):
        return
    before = _synced(folder)
    synced = dict(before)
    for name in names:
        sizes = {} if anew else before.get(name, {})
        first = max(sizes, default=-1) + 1
        if not first or Path(folder.url, name, f"_delta_log/{first:020}.json").exists():
            log = _Log(folder, name)
            log.sync(first)
            sizes = sizes | {version: log.size(version) for version in range(first, log.newest + 1)}
            synced[name] = dict(sorted(sizes.items())[-_SIZES_KEPT:])
    if synced != before:
        folder.write(_SYNCED, json.dumps({name: [*synced[name].items()] for name in synced}).encode())


def sync_commits(folder: Folder) -> None:
    """The writer, the publisher and the notifier all write `commits`, so each syncs the last 3 versions."""
    if isinstance(folder, LocalFolder):
        log = _Log(folder, COMMITS.name)
        log.sync(log.newest - 2)


def sync_checkpoint(folder: Folder, name: str, version: int) -> None:
    if isinstance(folder, LocalFolder):
        _Log(folder, name).sync(version)


def _examine(folder: LocalFolder, name: str) -> tuple[_Tear | None, bool]:
    """The table's first torn version, and whether that may be taken back."""
    # Read before the log, so that no commit made meanwhile is held against the table.
    sizes = _synced(folder).get(name, {})
    log = _Log(folder, name)
    if name == COMMITS.name:
        # A step whose commit is taken back runs again.
        kept = max([*sizes, log.newest - 1])
    elif sizes or log.newest == 0:
        # A table's first version has no rows.
        kept = max(sizes, default=-1)
    else:
        kept = log.newest
    if 0 <= log.newest < kept:
        return _Tear(kept, f"its log ends at entry {log.newest}, but entry {kept} was committed"), False
    tear = log.first_tear(kept, sizes)
    return tear, bool(tear and tear.version > kept)


def ends_early(folder: Folder, name: str) -> bool:
    """Whether the table's log has lost its last entries."""
    if not isinstance(folder, LocalFolder):
        return False
    return _Log(folder, name).newest < max(_synced(folder).get(name, {}), default=-1)


def recover(folder: Folder, name: str) -> str | None:
    """Takes back a torn write that was never committed. Says what is wrong if a committed one is torn.

    A reader calls this too. Only a power cut leaves a torn write, so no live writer is at work on it.
    """
    if not isinstance(folder, LocalFolder):
        return None
    tear, may_go = _examine(folder, name)
    if may_go:
        with folder.lock(f"{OWN}/recovery.lock"):
            # Another process may have taken it back meanwhile, and written that version again.
            tear, may_go = _examine(folder, name)
            if tear and may_go:
                _Log(folder, name).take_back(tear.version)
                return None
    return tear.fault if tear else None
