"""Keeps what the UI shows true between passes.

The cause of some checks can come or go though no file lands. They need no engine, so the sensor reports them
itself, and only when they change. For anything else that the UI has missed, it asks for a run.
"""

import hashlib
from collections.abc import Collection, Iterator

import dagster as dg

from novapay_assets.defs import graph, notifications, results
from novapay_assets.defs.assets import ingestion, risk
from novapay_assets.defs.resources import HomeResource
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
    answers = results.last_answers(instance, [key])
    if key not in answers:
        return None
    return results.finding_of(answer) if (answer := answers[key]) else _NO_ANSWER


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
        yield results.evaluation(key, finding)


def state_hash(instance: dg.DagsterInstance, work: DueWork) -> str:
    """Changes when `why_behind` is worth asking again, which costs more than the rest of an idle tick."""
    runs = [(run.run_id, run.status) for run in instance.get_runs(limit=1)]
    return hashlib.sha256(repr((work.data_version, runs)).encode()).hexdigest()[:16]


def why_behind(instance: dg.DagsterInstance, assets: Collection[str], work: DueWork) -> str:
    """Why the UI does not show these assets as they are, though they have no work left; empty if it does.

    `novapay run`, a rebuild and a restore report nothing to Dagster, and a failed run leaves checks without
    an answer. A run with no new batch reports both.
    """
    if instance.is_ephemeral:
        return ""
    events = instance.get_latest_materialization_events(list(map(dg.AssetKey, assets)))
    shown = [event and event.asset_materialization for event in map(events.get, map(dg.AssetKey, assets))]
    if any(results.data_version_of(each) != work.data_version for each in shown):
        return f"batch {work.head} does not show in the UI yet"
    for key, answer in results.last_answers(instance, graph.checks_of(assets)).items():
        if not answer:
            return f"the check {key.name} has no result"
    return ""
