"""Simulates a power cut, after which any file that was not synced may be empty or truncated."""

import os
import random
from contextlib import contextmanager
from pathlib import Path


def _identity(found):
    """Returns a key for a file's content that survives a rename, and that no later file can have."""
    return found.st_ino, found.st_mtime_ns, found.st_size


def _stored(home):
    return [file for part in ("lake", "warehouse") for file in (home / part).rglob("*") if file.is_file()]


class Disk:
    """Tracks which of a home's files have been synced. The files that exist at the start count as synced."""

    def __init__(self, home):
        self._home = home
        self._synced = {_identity(file.stat()) for file in _stored(home)}
        self._random = random.Random(1)

    @contextmanager
    def watching(self, monkeypatch):
        fsync = os.fsync

        def recording_fsync(handle):
            fsync(handle)
            self._synced.add(_identity(os.fstat(handle)))

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", recording_fsync)
            yield self

    def unsynced(self):
        """Returns the files that are not synced, except locks and scratch files, which a restart ignores."""
        files = (file for file in _stored(self._home) if _identity(file.stat()) not in self._synced)
        names = (file.relative_to(self._home) for file in files)
        return sorted(name for name in names if "scratch" not in name.parts and ".lock" not in name.name)

    def tear(self, copy):
        """Empties or truncates the unsynced files in a copy of the home. As on a real disk, some survive."""
        for name in self.unsynced():
            file = Path(copy, name)
            os.truncate(file, self._random.choice((0, file.stat().st_size // 2, file.stat().st_size)))
