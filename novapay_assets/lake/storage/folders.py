"""Plain files: listing, reading, atomic writes and locks. Tables are not read through this."""

import logging
import os
import shutil
import socket
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from filelock import FileLock, Timeout

from novapay_assets.errors import NovapayError

LOCK_WAIT_SECONDS = 60
# The subfolder for NOVAPAY's own files, beside the tables.
OWN = "_novapay"

log = logging.getLogger(__name__)


def modified_ns(stamp: str) -> int:
    """A local file's modification time, from its stamp. It is 0 for an object in a bucket, which has none."""
    return int(stamp.split(":")[1]) if ":" in stamp else 0


class Entry(NamedTuple):
    """A listed file."""

    key: str
    size: int
    # It changes whenever the content may have changed.
    stamp: str
    received_at: float
    changed_at: float
    # Why it cannot be read, where the listing already shows that.
    fault: str | None = None
    # What to call it, where its key must not be stored or shown.
    alias: str | None = None

    @property
    def written_at(self) -> float:
        """When its content was last written. A move, a new owner or a faithful copy leaves this as it is."""
        return (
            min(modified_ns(self.stamp) / 1e9, self.changed_at)
            if modified_ns(self.stamp)
            else self.changed_at
        )

    @property
    def path(self) -> str:
        """The key as text that a table can hold: a file's name need not be UTF-8."""
        if self.alias:
            return self.alias
        return self.key if self.key.isascii() else os.fsencode(self.key).decode(errors="backslashreplace")


class Folder(Protocol):
    """A tree of files. It can be pickled, so that executors read through it too."""

    @property
    def url(self) -> str: ...

    def list(self, under: str = "") -> Iterator[Entry]: ...

    def stat(self, key: str) -> Entry | None: ...

    def read(self, key: str) -> bytes:
        """Raises FileNotFoundError, or another OSError."""

    def read_listed(self, entry: Entry) -> bytes:
        """Reads the content as it was listed. Raises FileNotFoundError if it has changed or gone."""

    def open(self, key: str) -> BinaryIO:
        """For reading a small part of it."""

    def take(self, key: str, source: "Folder", source_key: str) -> None:
        """Gets a file from a local folder, or one in the same storage. It may be gone from there after."""

    def write(self, key: str, data: bytes) -> None:
        """Readers see the old content or the new, never a part, even after a power cut."""

    def remove(self, under: str) -> None:
        """Removes a folder and all in it, if it is there."""

    def lock(self, key: str, wait_seconds: float = ...) -> AbstractContextManager[Callable[[], None]]:
        """Excludes other holders, or raises Busy. Gives a function that raises if the lock was lost."""


class Busy(NovapayError):
    """Another process holds the lock."""


def taken_over(lock: str) -> str:
    """Has a mark from when a lock is taken from a holder who may yet wake, until someone removes it."""
    return f"{lock}.taken-over"


def this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def sync_path(path: Path) -> None:
    """Waits until the disk has a file's content, or a folder's names."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _entry(key: str, found: os.stat_result, fault: str | None = None) -> Entry:
    stamp = f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"
    if not fault and not stat.S_ISREG(found.st_mode):
        fault = "it is not a regular file"
    # A copy can keep its source's mtime, but not its ctime.
    return Entry(key, found.st_size, stamp, max(found.st_mtime, found.st_ctime), found.st_ctime, fault)


@dataclass(frozen=True)
class LocalFolder:
    url: str

    def list(self, under: str = "") -> Iterator[Entry]:
        yield from self._walk(under, frozenset())

    def _walk(self, folder: str, above: frozenset[Path]) -> Iterator[Entry]:
        place = Path(self.url, folder).resolve()
        if place in above:  # a link back to a parent
            return
        try:
            children = list(os.scandir(place))
        except FileNotFoundError:
            return
        except OSError as error:
            if not folder:
                raise
            yield _entry(folder, place.stat(), f"the folder cannot be listed: {error.strerror}")
            return
        prefix = f"{folder}/" if folder else ""
        for child in children:
            key = prefix + child.name
            try:
                if child.is_dir():
                    yield from self._walk(key, above | {place})
                else:
                    yield _entry(key, child.stat())
            except OSError as error:
                with suppress(FileNotFoundError):  # removed since the listing
                    yield _entry(key, child.stat(follow_symlinks=False), error.strerror)

    def stat(self, key: str) -> Entry | None:
        try:
            return _entry(key, Path(self.url, key).stat())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read(self, key: str) -> bytes:
        return Path(self.url, key).read_bytes()

    def read_listed(self, entry: Entry) -> bytes:
        data, now = self.read(entry.key), self.stat(entry.key)
        if not now or now.stamp != entry.stamp:
            raise FileNotFoundError(f"{entry.path} has changed since it was listed")
        return data

    def open(self, key: str) -> BinaryIO:
        return Path(self.url, key).open("rb")

    def take(self, key: str, source: Folder, source_key: str) -> None:
        shutil.move(Path(source.url, source_key), Path(self.url, key))

    def write(self, key: str, data: bytes) -> None:
        target = Path(self.url, key)
        new_folders = [folder for folder in target.parents if not folder.exists()]
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{target.name}.{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(data)
            sync_path(draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        for named in (target, *new_folders):
            sync_path(named.parent)

    def remove(self, under: str) -> None:
        shutil.rmtree(Path(self.url, under), ignore_errors=True)

    @contextmanager
    def lock(self, key: str, wait_seconds: float = LOCK_WAIT_SECONDS) -> Iterator[Callable[[], None]]:
        lock, holder = FileLock(Path(self.url, key)), Path(self.url, f"{key}.holder")

        def held() -> str:
            name = holder.read_text() if holder.exists() else ""
            return f"{self.url} is being written by {name or 'another process'}"

        try:
            try:
                lock.acquire(timeout=0)
            except Timeout:
                if wait_seconds:
                    log.info("%s. Waiting for it.", held())
                lock.acquire(timeout=wait_seconds)
        except Timeout:
            raise Busy(f"{held()}. Nothing was changed: try again when it has ended.") from None
        try:
            holder.write_text(this_process())
            # The operating system holds this lock for as long as the process lives.
            yield lambda: None
        finally:
            lock.release()


def open_folder(url: str) -> Folder:
    if url.startswith("gs://"):
        # A home on one machine does not pay for Google's imports.
        from novapay_assets.lake.storage.gcs import folder

        return folder.open_folder(url)
    return LocalFolder(url)
