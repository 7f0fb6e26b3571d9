"""The check that no file in landing was refused."""

from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import NAMED, Finding
from novapay_assets.formatting import counted
from novapay_assets.ingestion.landing.registry import FileRegistry
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.tables import FILES


def _refusals_in_landing(context: CheckContext) -> list[Row]:
    """Returns the refused files that are still in landing, newest first."""
    refused = [("batch", "<=", context.batch), ("status", "=", "refused")]
    rows = context.commit_log.lake.arrow(FILES, ["path", "reason", "batch"], refused).sort_by("batch")
    if not rows.num_rows:
        return []
    last = {row["path"]: row for row in rows.to_pylist()}
    present = FileRegistry(context.commit_log, context.home.settings).pending_files(
        open_folder(context.home.landing)
    )
    return sorted((last[path] for path in present.refused), key=lambda row: (-row["batch"], row["path"]))


@check(
    step="bronze",
    remedy="Fix the file or the settings (see `novapay feed try`), and it is tried again. Or remove it.",
)
def refused_files(context: CheckContext) -> Finding:
    """No file in landing was refused. A refused file adds no record, and does not delay other files."""
    refused = _refusals_in_landing(context)
    return Finding(
        passed=not refused,
        summary=f"{counted(len(refused), 'refused file')} in landing",
        severity="error",
        offenders=[f"{row['path']}: {row['reason']}" for row in refused[:NAMED]],
        figures={"refused_files": len(refused)},
    )
