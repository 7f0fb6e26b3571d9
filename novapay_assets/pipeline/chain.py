"""One pass over the lake: the steps under the writer's lock, then the checks. Every engine runs this."""

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

from novapay_assets.books import reconciliation, silver
from novapay_assets.ingestion import bronze
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.findings import CheckContext, Finding
from novapay_assets.lake.storage import open_folder
from novapay_assets.lake.store import Lake
from novapay_assets.pipeline.checks import CHECKS
from novapay_assets.pipeline.figures import Figures, figures
from novapay_assets.pipeline.tables import TABLES
from novapay_assets.pipeline.upkeep import maintain_lake
from novapay_assets.pipeline.work import waiting_files
from novapay_assets.reference.steps import CUSTOMERS_STEP, FX_RATES_STEP, LABELS_STEP, MERCHANTS_STEP
from novapay_assets.risk import risk_scores
from novapay_assets.risk.config import read_config
from novapay_assets.settings import Home

# Each asset, in the order of a pass, with the step that writes it.
STEP_OF = {
    **{name: name for name in ("bronze", "fx_rates", "merchants", "customer_scd2", "labels", "silver")},
    "quarantine": "silver",
    "risk_scores": "risk_scores",
}
RECONCILIATION = reconciliation.STEP.name
_BEFORE_RECONCILIATION = (
    FX_RATES_STEP,
    MERCHANTS_STEP,
    CUSTOMERS_STEP,
    LABELS_STEP,
    silver.STEP,
)


@dataclass(frozen=True)
class Materialized:
    asset: str
    figures: Figures


@dataclass(frozen=True)
class Checked:
    asset: str
    check: str
    finding: Finding


def advance(home: Home, commit_log: CommitLog, steps: Collection[str]) -> Iterator[str]:
    """Runs the steps in order, and names each as it ends."""
    if bronze.NAME in steps:
        bronze.ingest(commit_log, open_folder(home.landing), read_config(home, commit_log.last))
        yield bronze.NAME
    for step in _BEFORE_RECONCILIATION:
        if step.name in steps:
            commit_log.advance(step)
            yield step.name
    if RECONCILIATION in steps:
        reconciliation.advance(commit_log)
    if risk_scores.STEP.name in steps:
        commit_log.advance(risk_scores.STEP)
        yield risk_scores.STEP.name


def _reconciled(commit_log: CommitLog, failure: reconciliation.Unreconciled | None) -> Checked:
    batch = commit_log.cursor(RECONCILIATION)
    finding = Finding(
        passed=not failure,
        summary=str(failure or f"every record up to batch {batch} has one fate, with its amount"),
        severity="error",
        offenders=failure.faults.examples if failure else [],
        remedy="`novapay verify` shows the rows that differ; `novapay rebuild` makes them again from bronze.",
        figures={"reconciled_batch": batch, "unaccounted": failure.faults.count if failure else 0},
    )
    return Checked("silver", RECONCILIATION, finding)


def run_checks(home: Home, commit_log: CommitLog, names: Collection[str]) -> Iterator[Checked]:
    lake = commit_log.lake
    seen = lake.cached_state("checked")
    told: dict[str, int | str] = {}
    for check in CHECKS:
        if check.name in names:
            proof = check.proof_of_pass(lake)
            finding = check.find(CheckContext(home, commit_log, seen.get(check.name, 0)), seen)
            yield Checked(check.asset, check.name, finding)
            told |= proof if finding.passed else {}
            if check.news:
                told[check.name] = commit_log.cursor(STEP_OF[check.asset])
    if lake.exists and seen | told != seen:
        lake.keep_state("checked", seen | told)


def run_pass(
    home: Home, assets: Collection[str], checks: Collection[str]
) -> Iterator[Materialized | Checked]:
    """Brings the assets up to date. If a step fails, what came before it is still reported and checked."""
    lake = Lake.of(home)
    with lake.naming_damage():
        yield from _pass(home, lake, assets, checks)


def _pass(
    home: Home, lake: Lake, assets: Collection[str], checks: Collection[str]
) -> Iterator[Materialized | Checked]:
    steps = {STEP_OF[asset] for asset in assets}
    if "silver" in steps or RECONCILIATION in checks:
        steps.add(RECONCILIATION)
    ended: list[str] = []
    failure: Exception | None = None
    with lake.writing(TABLES) if steps else nullcontext():
        # Upkeep would take the files of a lost version for unused ones.
        lake.assert_whole()
        commit_log = CommitLog(lake)
        before = {step: commit_log.cursor(step) for step in steps}
        try:
            for step in advance(home, commit_log, steps):
                ended.append(step)
        except Exception as error:
            failure = error

        # Nothing is reported until the scores are committed: they are what someone is waiting for.
        for asset, step in STEP_OF.items():
            if asset in assets and step in ended:
                yield Materialized(asset, figures(commit_log, asset, before[step], commit_log.cursor(step)))
        if RECONCILIATION in steps and not failure:
            # After the first report, on which alerts leave, so that none waits for the daily audit.
            try:
                if reconciliation.audit_is_due(lake):
                    reconciliation.audit(commit_log, gives_way=lambda: bool(waiting_files(home, commit_log)))
                ended.append(RECONCILIATION)
            except Exception as error:
                failure = error

        unreconciled = failure if isinstance(failure, reconciliation.Unreconciled) else None
        if RECONCILIATION in checks and (unreconciled or RECONCILIATION in ended):
            yield _reconciled(commit_log, unreconciled)
        unfinished = steps.difference(ended)
        due = [each.name for each in CHECKS if each.name in checks and STEP_OF[each.asset] not in unfinished]
        try:
            yield from run_checks(home, commit_log, due)
        except Exception:
            # What broke a step is likely to break a check too. The first failure names the cause.
            if not failure:
                raise
        if failure:
            raise failure
        # Never after a failure: in a damaged lake, an unused file may be the only copy of its rows.
        if steps:
            maintain_lake(commit_log)
