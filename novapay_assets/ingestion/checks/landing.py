"""Checks on what landed."""

from novapay_assets.ingestion.landing.registry import FileRegistry
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.findings import NAMED, CheckContext, Finding
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.tables import FILES
from novapay_assets.words import counted


def _standing_refusals(context: CheckContext) -> list[Row]:
    """The refused files that are still in landing, newest first."""
    refused = [("batch", "<=", context.commit_log.cursor("bronze")), ("status", "=", "refused")]
    rows = context.commit_log.lake.arrow(FILES, ["path", "reason", "batch"], refused).sort_by("batch")
    if not rows.num_rows:
        return []
    last = {row["path"]: row for row in rows.to_pylist()}
    present = FileRegistry(context.commit_log, context.home.settings).sort_out(
        open_folder(context.home.landing)
    )
    return sorted((last[path] for path in present.refused), key=lambda row: (-row["batch"], row["path"]))


def refused_files(context: CheckContext) -> Finding:
    refused = _standing_refusals(context)
    return Finding(
        passed=not refused,
        summary=f"{counted(len(refused), 'refused file')} in landing",
        severity="error",
        offenders=[f"{row['path']}: {row['reason']}" for row in refused[:NAMED]],
        remedy="Mend the file or the settings (see `novapay feed try`) and it is tried again; or remove it.",
        figures={"refused_files": len(refused)},
    )
