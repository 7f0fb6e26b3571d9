"""The work of one asset or check. Dagster runs each as a step, and a Databricks job runs them in turn."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from novapay_assets.books.audit import reconciliation
from novapay_assets.books.audit.reconciliation import Unreconciled
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.catalog import NeedsUpgrade
from novapay_assets.lake.findings import Finding
from novapay_assets.lake.store import Lake
from novapay_assets.migrations.upgrading import upgrade
from novapay_assets.pipeline import figures, steps
from novapay_assets.pipeline.checks import CHECKS
from novapay_assets.pipeline.upkeep import maintain_lake
from novapay_assets.pipeline.work import waiting_files
from novapay_assets.settings import Home

RECONCILIATION, AUDIT, UPKEEP = reconciliation.STEP.name, "daily_audit", "upkeep"


@dataclass(frozen=True)
class Task:
    """A step or a check, by its name."""

    name: str
    # The steps whose commits a step follows.
    needs: list[str] = field(default_factory=list)
    # The data version that was last reported, from which the figures count. None: from this run's start.
    reported: str | None = None

    @property
    def writes(self) -> bool:
        return self.name not in CHECKS


@dataclass(frozen=True)
class Progress:
    """How far a step has come."""

    lake: str
    # The figures are those of the batches after this one, up to `batch`.
    after: int
    batch: int
    figures: dict[str, figures.Figures]
    # The steps that it waits for, if there are batches that it could not take.
    waits_for: list[str] = field(default_factory=list)

    @property
    def data_version(self) -> str:
        return f"{self.lake}/{self.batch}"


def last_reported(reported: str | None, lake: Lake, before: int) -> int:
    """A version of another lake, or of this one before a restore or a rebuild, counts as none."""
    if reported is None:
        return before
    identity, _, batch = reported.rpartition("/")
    return int(batch) if identity == lake.identity and int(batch) <= before else 0


def _reconciled(commit_log: CommitLog, summary: str, failure: Unreconciled | None) -> Finding:
    return Finding(
        passed=not failure,
        summary=str(failure or summary),
        severity="error",
        offenders=failure.faults.examples if failure else [],
        remedy="`novapay verify` shows the rows that differ; `novapay rebuild` makes them again from bronze. "
        "If the damage is older than the lake's last upgrade, give both the option --all.",
        figures={
            "reconciled_batch": commit_log.cursor(RECONCILIATION),
            "unaccounted": failure.faults.count if failure else 0,
        },
    )


def _upgraded_lake(home: Home) -> Lake:
    try:
        return Lake.of(home)
    except NeedsUpgrade:
        upgrade(home, steps.LAKE_SCHEMA)
        return Lake.of(home)


class Runner:
    """Runs the tasks of one pass, which share the open tables."""

    def __init__(self, home: Home) -> None:
        self.home, self.lake = home, _upgraded_lake(home)
        self._commit_log = CommitLog(self.lake)
        self._lock = ExitStack()
        self._has_failed = False

    @contextmanager
    def _writing(self) -> Iterator[CommitLog]:
        try:
            if not self.lake.is_writing:
                self._lock.enter_context(self.lake.writing(steps.LAKE_SCHEMA))
                # First, so that the logs that are opened next need not be asked again.
                self.lake.catch_up()
                # Upkeep would take the files of a lost version for unused ones.
                self.lake.assert_whole()
                self._commit_log = CommitLog(self.lake)
                self._lock.callback(self._commit_log.flush)
            yield self._commit_log
        except BaseException:
            self._has_failed = True
            self._lock.close()
            raise

    def run(self, task: Task, *, keep_lock: bool = False) -> Progress | Finding:
        """With `keep_lock`, no other writer and no backup comes between this task and the next."""
        with self.lake.naming_damage():
            if not task.writes:
                self._commit_log.flush()
                return CHECKS[task.name].find(self.home, self._commit_log)
            with self._writing() as commit_log:
                result = self._write(commit_log, task)
                self._has_failed |= (
                    bool(result.waits_for) if isinstance(result, Progress) else not result.passed
                )
                # Once a pass has stopped short, the task that would release the lock may never come.
                if self._has_failed or not keep_lock:
                    self._lock.close()
            return result

    def _write(self, commit_log: CommitLog, task: Task) -> Progress | Finding:
        if task.name == UPKEEP:
            return maintain_lake(commit_log)
        if task.name == AUDIT:
            return self._audit(commit_log)
        if task.name == RECONCILIATION:
            return self._reconcile(commit_log, task)
        return self._advance(commit_log, task)

    def run_all(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Progress | Finding]]:
        """Once the lake has failed reconciliation, only checks and the steps that do not follow it go on."""
        is_sound = True
        with self._lock:
            for task in tasks:
                is_independent = task.name in steps.STEPS and RECONCILIATION not in task.needs
                if is_sound or not task.writes or is_independent:
                    result = self.run(task, keep_lock=True)
                    if task.name == RECONCILIATION and isinstance(result, Finding):
                        is_sound = result.passed
                    yield task, result

    def _advance(self, commit_log: CommitLog, task: Task) -> Progress:
        after = last_reported(task.reported, self.lake, commit_log.cursor(task.name))
        steps.advance(self.home, commit_log, task.name, task.needs)
        batch = commit_log.cursor(task.name)
        added = figures.of_step(task.name, figures.Added(commit_log, after, batch))
        return Progress(self.lake.identity or "", after, batch, added, commit_log.behind(task.needs))

    def _reconcile(self, commit_log: CommitLog, task: Task) -> Finding:
        try:
            steps.advance(self.home, commit_log, task.name, task.needs)
        except Unreconciled as failure:
            return _reconciled(commit_log, "", failure)
        batch = commit_log.cursor(RECONCILIATION)
        return _reconciled(
            commit_log, f"every record up to batch {batch} has one fate, with its amount", None
        )

    def _audit(self, commit_log: CommitLog) -> Finding:
        try:
            if reconciliation.audit_is_due(self.lake) or not reconciliation.is_trusted(self.lake):
                reconciliation.audit(commit_log, gives_way=lambda: bool(waiting_files(self.home, commit_log)))
        except Unreconciled as failure:
            return _reconciled(commit_log, "", failure)
        if reconciliation.audit_is_due(self.lake):
            return _reconciled(
                commit_log, "the audit gave way to a new file, and goes on in the next pass", None
            )
        return _reconciled(commit_log, "the whole lake was reconciled within the last day", None)
