"""What steps and checks report, as Dagster's results. A provider's words go in as text, never as Markdown."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import dagster as dg

from novapay_assets.lake.findings import Finding
from novapay_assets.pipeline.tasks import Progress

# These figures count what was added, so each also has a running total.
_SUMMED = (
    "records",
    "new_rows",
    "entries",
    "held",
    "scored",
    "alerts",
    "reviews",
    "rows",
    "net_eur",
    "fee_eur",
)


def _table(rows: list[dict[str, str]]) -> dg.MetadataValue:
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
    return dg.MetadataValue.table([dg.TableRecord(dict(row)) for row in rows], schema)


def last_materialization(instance: dg.DagsterInstance, asset: str) -> dg.AssetMaterialization | None:
    event = instance.get_latest_materialization_event(dg.AssetKey(asset))
    return event.asset_materialization if event else None


def data_version_of(last: dg.AssetMaterialization | None) -> str:
    return (last.tags or {}).get("dagster/data_version", "") if last else ""


def last_answers(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]
) -> dict[dg.AssetCheckKey, dg.AssetCheckEvaluation | None]:
    """Each check's latest evaluation; None if it has never run, or its latest run ended without one.

    A check that a run is about to answer is left out.
    """
    answers: dict[dg.AssetCheckKey, dg.AssetCheckEvaluation | None] = {}
    # Not every version of Dagster+ lets user code call the instance's own method for this.
    summaries = instance.event_log_storage.get_asset_check_summary_records(keys)
    for key in keys:
        record = summaries[key].last_check_execution_record if key in summaries else None
        if record and isinstance(record.evaluation, dg.AssetCheckEvaluation):
            answers[key] = record.evaluation
        elif not (record and (run := instance.get_run_by_id(record.run_id)) and not run.is_finished):
            answers[key] = None
    return answers


def reported_version(instance: dg.DagsterInstance, asset: str) -> str | None:
    """Figures count from the last materialization, so those of a run that was terminated are not lost.

    None for `novapay run`, which keeps no history.
    """
    if instance.is_ephemeral:
        return None
    return data_version_of(last_materialization(instance, asset))


def _carried(figures: Mapping[str, Any], last: Mapping[str, dg.MetadataValue]) -> dict[str, Any]:
    """The totals so far, and a preview that has no new rows to show. So an empty pass wipes nothing."""
    carried = {"preview": last["preview"]} if figures.get("preview") == [] and "preview" in last else {}
    totals: dict[str, Any] = {}
    for name in (name for name in _SUMMED if name in figures):
        before = last[f"total_{name}"].value if f"total_{name}" in last else 0
        totals[f"total_{name}"] = type(figures[name])(Decimal(str(before)) + Decimal(figures[name]))
    return carried | totals


def metadata_of(instance: dg.DagsterInstance, asset: str, progress: Progress) -> dict[str, Any]:
    figures = progress.figures[asset]
    shown = {
        name: _table(each) if isinstance(each, list) else each for name, each in figures.items() if each != []
    }
    if not instance.is_ephemeral:
        last = last_materialization(instance, asset) if progress.after else None
        shown |= _carried(figures, last.metadata if last else {})
    return {"batch": progress.batch, "batches": progress.batch - progress.after, **shown}


def has_done_nothing(context: dg.AssetExecutionContext, progress: Progress) -> bool:
    """Logs what the step did. One that had work and could not start it must not look materialized."""
    if progress.waits_for and progress.batch == progress.after:
        waits_for = ", ".join(progress.waits_for)
        context.log.warning(f"Nothing was done: batch {progress.batch + 1} waits for {waits_for}.")
        return True
    context.log.info(f"Batches done: {progress.batch - progress.after}. The last is batch {progress.batch}.")
    return False


def materialized(instance: dg.DagsterInstance, asset: str, progress: Progress) -> dg.MaterializeResult:
    """The data version moves only with a batch, so a pass with nothing new leaves nothing unsynced."""
    return dg.MaterializeResult(
        asset_key=asset,
        metadata=metadata_of(instance, asset, progress),
        data_version=dg.DataVersion(progress.data_version),
    )


def checked(finding: Finding) -> dict[str, Any]:
    """The arguments of a check's result, or of its evaluation."""
    metadata: dict[str, Any] = dict(finding.figures)
    if not finding.passed:
        lists = {"offenders": finding.offenders, "earlier": finding.earlier}
        metadata |= {name: _table([{name: line} for line in lines]) for name, lines in lists.items() if lines}
        metadata["next"] = dg.MetadataValue.text(finding.remedy)
    return {
        "passed": finding.passed,
        "severity": dg.AssetCheckSeverity(finding.severity.upper()),
        "description": finding.summary,
        "metadata": metadata,
    }


def evaluation(key: dg.AssetCheckKey, finding: Finding) -> dg.AssetCheckEvaluation:
    """For a check that is reported outside its own step."""
    return dg.AssetCheckEvaluation(asset_key=key.asset_key, check_name=key.name, **checked(finding))


def finding_of(check: dg.AssetCheckEvaluation) -> Finding:
    """The reverse of `checked`, for those that read Dagster's events."""
    figures: dict[str, Any] = {name: entry.value for name, entry in check.metadata.items()}

    def lines(name: str) -> list[str]:
        table = figures.pop(name, None)
        return [str(row.data[name]) for row in table.records] if table else []

    return Finding(
        passed=check.passed,
        summary=check.description or "",
        severity="error" if check.severity == dg.AssetCheckSeverity.ERROR else "warn",
        offenders=lines("offenders"),
        earlier=lines("earlier"),
        remedy=figures.pop("next", ""),
        figures=figures,
    )
