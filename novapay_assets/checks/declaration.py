"""How a check is declared.

A check is a function from a `CheckContext` to a `Finding`, with the `@check` decorator on it. The function's
name is the check's name, and its docstring is the description that the UI and the reference show.
"""

import inspect
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from pyspark.sql import DataFrame

from novapay_assets.checks.findings import Finding
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.schema import Table
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settings import Home

A_DAY = timedelta(days=1)


@dataclass(frozen=True)
class CheckContext:
    """What a check's function is given."""

    home: Home
    commit_log: CommitLog
    # The last batch that the checked step has committed.
    batch: int
    # An incremental check may skip the batches up to and including this one. For any other check it is 0.
    seen: int

    @cached_property
    def snapshot(self) -> Snapshot:
        """The lake as of `batch`. Asking for it starts the engine."""
        return Snapshot(self.commit_log, self.batch)

    def has_new(self, folder: str) -> bool:
        """Returns whether a batch after `seen` has records from this landing folder."""
        return folder in self.commit_log.kinds(self.seen, self.batch)


@dataclass(frozen=True)
class Check:
    """A declared check. Its fields are explained at the decorator `check`, below."""

    function: Callable[..., Finding]
    step: str
    remedy: str
    incremental: bool
    expires_after: timedelta | None
    acceptable: Callable[[Snapshot], DataFrame | None] | None
    hourly: bool
    table: Table | None
    subject_of: Callable[[str], str] | None
    writes: bool
    blocking: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        """The first paragraph of the function's docstring."""
        return " ".join((inspect.getdoc(self.function) or "").partition("\n\n")[0].split())

    @cached_property
    def code_hash(self) -> int:
        """A checksum of the file that declares the check."""
        return zlib.crc32(inspect.getsource(sys.modules[self.function.__module__]).encode())


def check(
    *,
    step: str,
    remedy: str,
    incremental: bool = False,
    expires_after: timedelta | None = None,
    acceptable: Callable[[Snapshot], DataFrame | None] | None = None,
    hourly: bool = False,
    table: Table | None = None,
    subject_of: Callable[[str], str] | None = None,
    writes: bool = False,
    blocking: bool = False,
) -> Callable[[Callable[..., Finding]], Check]:
    """Declares a check. Most need only the first two arguments.

    step: The name of a step, as in the table `commits`. The check sees the lake as of its last batch.
    remedy: What a person should do when the check fails.
    incremental: Only a new batch can change the result. The check runs once for each batch, and
        `context.seen` is the batch at which it last passed.
    expires_after: The check reports one-off events, which nobody can undo. It examines each batch once, and
        each offender keeps it failing for this long.
    acceptable: Returns the offending records, with their `record_id`, for `novapay accept` to clear.
    hourly: The result can change though no file lands, so the schedule runs the check each hour.
    table: If another program writes to this table, an incremental check examines all batches again.
    subject_of: Returns what an offender's line is about. Each subject is then notified separately.
    writes: The check writes to the lake, so only a run evaluates it. Commands show its stored finding.
    blocking: If it fails in a run, Dagster skips the assets downstream of it in that run.
    """
    return lambda function: Check(
        function,
        step,
        remedy,
        incremental=incremental or bool(expires_after),
        expires_after=expires_after,
        acceptable=acceptable,
        hourly=hourly or bool(expires_after),
        table=table,
        subject_of=subject_of,
        writes=writes,
        blocking=blocking,
    )
