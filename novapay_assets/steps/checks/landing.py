"""Checks on what landed."""

from pyspark.sql import functions as F

from novapay_assets.lake import tables
from novapay_assets.lake.frames import Row
from novapay_assets.lake.storage import open_folder
from novapay_assets.landing.ledger import Ledger
from novapay_assets.steps.checks.check import NAMED, Check, Finding, Scene, first_and_count
from novapay_assets.words import counted


def standing_refusals(scene: Scene) -> list[Row]:
    """The refused files that are still in landing as they were, newest first."""
    lake, committed = scene.journal.lake, ("batch", "<=", scene.journal.cursor("bronze"))
    refused = lake.arrow(tables.FILES, ["path"], [committed, ("status", "=", "refused")])["path"].to_pylist()
    if not refused:
        return []
    rows = lake.arrow(tables.FILES, ["path", "status", "reason", "batch"], [committed]).sort_by("batch")
    last = {row["path"]: row for row in rows.to_pylist()}
    present = set(Ledger(scene.journal, scene.home.settings).listing(open_folder(scene.home.landing)))
    standing = [last[path] for path in present.intersection(refused) if last[path]["status"] == "refused"]
    return sorted(standing, key=lambda row: (-row["batch"], row["path"]))


def refused_files(scene: Scene) -> Finding:
    """No file in landing was refused. A refused file adds no record, and holds up no other file."""
    refused = standing_refusals(scene)
    return Finding(
        passed=not refused,
        summary=f"{counted(len(refused), 'refused file')} in landing",
        severity="error",
        offenders=[f"{row['path']}: {row['reason']}" for row in refused[:NAMED]],
        remedy="Mend the file or the settings (see `novapay feed try`) and it is tried again; or remove it.",
        figures={"refused_files": len(refused)},
    )


def usable_references(scene: Scene) -> Finding:
    """Each new rate, merchant, customer, label and decision can be read. One that cannot has no effect."""
    known = scene.after("bronze")
    first: list[Row] = []
    count = 0
    if scene.journal.kinds(scene.seen, known.batch) - {"transactions"}:
        records = known.facts(tables.BRONZE, after=scene.seen)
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
