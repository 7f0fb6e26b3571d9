"""Checks on what landed."""

from pyspark.sql import functions as F

from novapay_assets.ingestion.ledger import Ledger
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.findings import NAMED, Check, CheckContext, Finding, first_and_count
from novapay_assets.lake.frames import Row
from novapay_assets.lake.storage import open_folder
from novapay_assets.lake.tables import FILES
from novapay_assets.words import counted


def standing_refusals(context: CheckContext) -> list[Row]:
    """The refused files that are still in landing as they were, newest first."""
    lake, committed = context.commit_log.lake, ("batch", "<=", context.commit_log.cursor("bronze"))
    refused = lake.arrow(FILES, ["path"], [committed, ("status", "=", "refused")])["path"].to_pylist()
    if not refused:
        return []
    rows = lake.arrow(FILES, ["path", "status", "reason", "batch"], [committed]).sort_by("batch")
    last = {row["path"]: row for row in rows.to_pylist()}
    present = set(
        Ledger(context.commit_log, context.home.settings).listing(open_folder(context.home.landing))
    )
    standing = [last[path] for path in present.intersection(refused) if last[path]["status"] == "refused"]
    return sorted(standing, key=lambda row: (-row["batch"], row["path"]))


def refused_files(context: CheckContext) -> Finding:
    """No file in landing was refused. A refused file adds no record, and holds up no other file."""
    refused = standing_refusals(context)
    return Finding(
        passed=not refused,
        summary=f"{counted(len(refused), 'refused file')} in landing",
        severity="error",
        offenders=[f"{row['path']}: {row['reason']}" for row in refused[:NAMED]],
        remedy="Mend the file or the settings (see `novapay feed try`) and it is tried again; or remove it.",
        figures={"refused_files": len(refused)},
    )


def usable_references(context: CheckContext) -> Finding:
    """Each new rate, merchant, customer, label and decision can be read. One that cannot has no effect."""
    snapshot = context.after("bronze")
    first: list[Row] = []
    count = 0
    if context.commit_log.kinds(context.seen, snapshot.batch) - {"transactions"}:
        records = snapshot.upto(BRONZE, after=context.seen)
        unusable = records.where((F.col("kind") != "transactions") & F.col("problem").isNotNull())
        first, count = first_and_count(unusable.select("position", "_file", "_line", "problem"), "position")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'new reference record')} could not be used",
        offenders=[f"{row['_file']}, line {row['_line']}: {row['problem']}" for row in first],
        remedy="They stay in bronze with no effect. Land them again, corrected.",
        figures={"unusable_records": count},
    )


CHECKS = (Check("bronze", refused_files), Check("bronze", usable_references, news=True))
