"""The resource that gives the assets and sensors their home."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import pyarrow as pa
from pydantic import PrivateAttr

from novapay_assets.errors import NovapayError
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.failures import explain
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Lake
from novapay_assets.marts.publication import require_own_lake
from novapay_assets.pipeline.runner import Runner
from novapay_assets.settings import Home

# Only a first start creates a home. One that vanishes later has been moved or unmounted, and is not replaced.
_opened: set[Path] = set()


class HomeResource(dg.ConfigurableResource):
    """A NOVAPAY home. Its settings are read for each run, so a change needs no reload."""

    # The default is NOVAPAY_HOME, or else ./novapay-home.
    path: str | None = None

    _runner: Runner | None = PrivateAttr(default=None)

    def open(self) -> Home:
        path = Home.locate(self.path)
        home = Home.open(path) if path in _opened else Home.open_or_create(path)
        _opened.add(path)
        return home

    def runner(self) -> Runner:
        """Returns the run's one runner, so that all its steps see the same settings and open tables."""
        if not self._runner:
            runner = Runner(self.open())
            require_own_lake(runner.home, runner.lake)
            self._runner = runner
        return self._runner

    def sql(self, query: str) -> pa.Table:
        """Runs a query as `novapay sql` does, for assets of your own. It sees a batch once it is scored."""
        from novapay_assets.pipeline.query import run_query

        home = self.open()
        commit_log = CommitLog(Lake.for_reading(home))
        return run_query(home, Snapshot(commit_log, commit_log.cursor("risk_scores")), query)


@contextmanager
def plain_failures() -> Iterator[None]:
    """Fails the run with a message for a person, and the exit code that `novapay run` should give."""
    try:
        yield
    except dg.DagsterError:
        raise
    except Exception as error:
        if os.environ.get("NOVAPAY_DEBUG"):
            raise
        exit_code = error.exit_code if isinstance(error, NovapayError) else 1
        # An error that we did not foresee keeps its traceback, in the run's log.
        cause = None if isinstance(error, NovapayError) else error
        raise dg.Failure(explain(error), {"exit_code": exit_code}, allow_retries=False) from cause
