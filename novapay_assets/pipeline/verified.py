"""How far `verify` has come: the digests of the batches that this very code has found right.

It is only a note. Without it, `verify` computes those batches again.
"""

import hashlib
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

import novapay_assets
from novapay_assets.errors import NovapayError
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.seal import Seal

_NOTE = "verified"


@cache
def _code() -> str:
    """A hash of the source, since someone who extends NOVAPAY need not raise its version."""
    files = sorted(Path(novapay_assets.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def _origin(commit_log: CommitLog, batch: int) -> list[object]:
    """A restored lake may have another batch of the same number, with another start."""
    lake = commit_log.lake
    return [_code(), lake.identity, lake.contents.sealed, commit_log.batch(batch).started_at.isoformat()]


def recall(commit_log: CommitLog) -> Seal | None:
    note = commit_log.lake.cached_state(_NOTE)
    with suppress(KeyError, TypeError, ValueError):
        found = Seal.of_json(note)
        is_committed = all(batch <= commit_log.cursor(step) for step, batch in found.steps.items())
        if is_committed and note["origin"] == _origin(commit_log, found.reach("bronze")):
            return found
    return None


def keep(commit_log: CommitLog, found: Seal) -> None:
    # Whoever verifies may have no right to write.
    with suppress(OSError, NovapayError):
        origin = _origin(commit_log, found.reach("bronze"))
        commit_log.lake.keep_state(_NOTE, asdict(found) | {"origin": origin})
