"""Empty files that show work under way. Each is locked for as long as its process lives."""

import fcntl
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def marked(folder: Path, name: str) -> Iterator[None]:
    mark = folder / f"{name}.{uuid.uuid4().hex}.running"
    with ExitStack() as held:
        # Activity goes on where no mark can be made.
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            # Locked before it has its name, or it could be taken for a dead process's.
            draft = mark.with_suffix(".tmp")
            fcntl.flock(held.enter_context(draft.open("w")), fcntl.LOCK_EX)
            draft.rename(mark)
        try:
            yield
        finally:
            with suppress(OSError):
                mark.unlink()


def killed(folder: Path) -> Iterator[str]:
    """The names of the marks whose process is gone. Each is removed once the caller has dealt with it."""
    for mark in folder.glob("*.running"):
        with suppress(OSError), mark.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its work may have ended in good order since it was opened.
            if mark.exists():
                yield mark.name.partition(".")[0]
                mark.unlink()
