"""The checks that every received record is in the books or in quarantine, with its amount."""

from dataclasses import replace

from novapay_assets.books.audit import reconciliation as audit
from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import Finding
from novapay_assets.ingestion.landing.registry import waiting_files

_REMEDY = (
    "`novapay verify` shows the rows that differ, and `novapay rebuild` computes them again from bronze. "
    "If the damage is older than the lake's last upgrade, give both the option --all."
)


def _finding(context: CheckContext, summary: str, unaccounted: int = 0) -> Finding:
    batch = context.commit_log.cursor(audit.STEP.name)
    return Finding(
        not unaccounted, summary, "error", figures={"reconciled_batch": batch, "unaccounted": unaccounted}
    )


def _failure(context: CheckContext, error: audit.Unreconciled) -> Finding:
    return replace(_finding(context, str(error), error.faults.count), offenders=error.faults.examples)


@check(step="silver", remedy=_REMEDY, writes=True, blocking=True)
def reconciliation(context: CheckContext) -> Finding:
    """Each new transaction record in bronze has exactly one outcome, with its amount.

    It commits each batch that passes, as a step does. Scoring and the marts wait for that commit.
    """
    try:
        audit.advance(context.commit_log, needs=["silver"])
    except audit.Unreconciled as error:
        return _failure(context, error)
    return _finding(context, f"every record up to batch {context.batch} has one outcome, with its amount")


@check(step="silver", remedy=_REMEDY, writes=True)
def daily_audit(context: CheckContext) -> Finding:
    """Each older record still has exactly one outcome. The whole lake is read once a day, after scoring."""
    lake = context.commit_log.lake
    try:
        if audit.audit_is_due(lake) or not audit.is_trusted(lake):
            audit.audit(context.commit_log, lambda: bool(waiting_files(context.home, context.commit_log)))
    except audit.Unreconciled as error:
        return _failure(context, error)
    if audit.audit_is_due(lake):
        return _finding(context, "the audit paused for a new file, and continues in the next pass")
    return _finding(context, "the whole lake was reconciled within the last day")
