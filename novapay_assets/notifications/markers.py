"""Marker files that reveal a killed run. A process locks its marker, and removes it when it is done."""

import fcntl
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def marked(folder: Path, name: str) -> Iterator[None]:
    mark = folder / f"{name}.{uuid.uuid4().hex}.running"
    with ExitStack() as held:
        # The work goes ahead even if no marker can be written.
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            # It is locked before it gets its name, or it could be mistaken for a dead process's.
            draft = mark.with_suffix(".tmp")
            fcntl.flock(held.enter_context(draft.open("w")), fcntl.LOCK_EX)
            draft.rename(mark)
        try:
            yield
        finally:
            with suppress(OSError):
                mark.unlink()


def killed(folder: Path) -> Iterator[str]:
    """Yields the names of the markers whose process is gone. Each is removed after it has been handled."""
    for mark in folder.glob("*.running"):
        with suppress(OSError), mark.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its process may have finished normally since the file was opened.
            if mark.exists():
                yield mark.name.partition(".")[0]
                mark.unlink()
