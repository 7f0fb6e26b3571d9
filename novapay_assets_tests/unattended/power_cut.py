"""What a disk may hold after a power cut: whatever was not synced can be empty, or cut short."""

import os
import random
from contextlib import contextmanager
from pathlib import Path


def _identity(found):
    """It outlasts a rename, and no later file has it."""
    return found.st_ino, found.st_mtime_ns, found.st_size


def _stored(home):
    return [file for part in ("lake", "warehouse") for file in (home / part).rglob("*") if file.is_file()]


class Disk:
    """Knows which of a home's files the disk has. It has all that are there at first."""

    def __init__(self, home):
        self._home = home
        self._synced = {_identity(file.stat()) for file in _stored(home)}
        self._random = random.Random(1)

    @contextmanager
    def watching(self, monkeypatch):
        fsync = os.fsync

        def noted(handle):
            fsync(handle)
            self._synced.add(_identity(os.fstat(handle)))

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", noted)
            yield self

    def unsynced(self):
        """Locks and scratch space apart, which mean nothing after a restart."""
        files = (file for file in _stored(self._home) if _identity(file.stat()) not in self._synced)
        names = (file.relative_to(self._home) for file in files)
        return sorted(name for name in names if "scratch" not in name.parts and ".lock" not in name.name)

    def tear(self, copy):
        """Does to a copy of the home what a cut might do now. Some files reach the disk by themselves."""
        for name in self.unsynced():
            file = Path(copy, name)
            os.truncate(file, self._random.choice((0, file.stat().st_size // 2, file.stat().st_size)))
