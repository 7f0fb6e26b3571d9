"""Keeps some checks true between passes: their cause can come or go though no file lands.

The sensor reports them itself, and only when they change. None needs an engine.
"""

from collections.abc import Iterator

import dagster as dg

from novapay_assets.defs import ingestion, notifications, risk
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.results import checked, finding_of
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.findings import Finding
from novapay_assets.lake.store import Lake
from novapay_assets.pipeline.checks import CHECKS
from novapay_assets.pipeline.work import DueWork

_CAN_BOOK = ingestion.can_book.check_key
_REFUSED = ingestion.refused_files.check_key
_POLICY = risk.policy_valid.check_key
# A check that has never run shows nothing wrong.
_NO_ANSWER = Finding(True, "")


def _shown(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> Finding | None:
    """What the UI shows. None while a run is about to answer."""
    record = instance.get_latest_asset_check_evaluation_record(key)
    if record and isinstance(record.evaluation, dg.AssetCheckEvaluation):
        return finding_of(record.evaluation)
    run = instance.get_run_by_id(record.run_id) if record else None
    return None if run and not run.is_finished else _NO_ANSWER


def _outdated(instance: dg.DagsterInstance, work: DueWork) -> Iterator[dg.AssetCheckKey]:
    refused, policy = _shown(instance, _REFUSED), _shown(instance, _POLICY)
    if refused and refused.figures.get("refused_files", 0) != len(work.files.refused):
        yield _REFUSED
    if policy and policy.offenders != ([work.policy_fault] if work.policy_fault else []):
        yield _POLICY


def changed_checks(
    instance: dg.DagsterInstance, novapay: HomeResource, can_book: Finding, work: DueWork | None
) -> Iterator[dg.AssetCheckEvaluation]:
    """Without `work`, it looks at `can_book` alone."""
    findings = {}
    shown = _shown(instance, _CAN_BOOK)
    if shown and shown.summary != can_book.summary and not (shown.passed and can_book.passed):
        findings[_CAN_BOOK] = can_book
    if work:
        for key in _outdated(instance, work):
            findings[key] = CHECKS[key.name].find(work.home, CommitLog(Lake.of(work.home)))
            notifications.tell_finding(novapay, key.name, findings[key])
    for key, finding in findings.items():
        yield dg.AssetCheckEvaluation(asset_key=key.asset_key, check_name=key.name, **checked(finding))
