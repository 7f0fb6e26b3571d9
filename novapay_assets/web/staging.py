"""Keeps an uploaded file outside landing, from its preview until the person confirms it."""

import secrets
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO, NamedTuple


class Staged(NamedTuple):
    id: str
    file: Path
    kind: str
    feed: str | None


class Staging:
    """Each user has one file at a time, so the space is bounded. The files go when the server ends."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="novapay-uploads-")
        self._by_user: dict[str, Staged] = {}

    def close(self) -> None:
        self._folder.cleanup()

    def put(self, user: str, name: str, content: BinaryIO, kind: str, feed: str | None) -> Staged:
        self.discard(user)
        id = secrets.token_hex(16)
        # The system's clean-up of temporary files may have deleted the folder.
        Path(self._folder.name).mkdir(0o700, exist_ok=True)
        (file := Path(self._folder.name, id, name)).parent.mkdir()
        with file.open("wb") as copy:
            shutil.copyfileobj(content, copy)
        self._by_user[user] = Staged(id, file, kind, feed)
        return self._by_user[user]

    def get(self, user: str, id: str) -> Staged | None:
        staged = self._by_user.get(user)
        return staged if staged and staged.id == id and staged.file.exists() else None

    def discard(self, user: str) -> None:
        if staged := self._by_user.pop(user, None):
            shutil.rmtree(staged.file.parent, ignore_errors=True)
