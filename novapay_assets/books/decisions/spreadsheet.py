"""A selection as a spreadsheet, and the spreadsheet, corrected, as decisions."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from novapay_assets.books.decisions import rehearsal
from novapay_assets.books.quarantine import backlog
from novapay_assets.books.quarantine.selection import Selection, chosen
from novapay_assets.errors import UsageError
from novapay_assets.ingestion.reader.source import Refusal
from novapay_assets.ingestion.tables import TRANSACTION_VALUES
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settings import Home

VALUES = [field.name for field in TRANSACTION_VALUES]
_ABOUT = ("open_rules", "problem", "hint", "_file", "_line", "raw")
# New values have empty columns of their own. A spreadsheet that turns the id 007 into 7, or drops a
# time's seconds, then damages only what is not read back.
COLUMNS = (
    "record_id",
    "held_by",
    "action",
    *(column for name in VALUES for column in (f"current_{name}", name)),
    "decided_by",
    "reason",
    "came_in",
    "original_line",
)


def rows(snapshot: Snapshot, selection: Selection) -> list[Row]:
    found = chosen(backlog.held(snapshot, selection), selection.ids, "open record", *VALUES[1:], *_ABOUT)
    return [
        dict.fromkeys(COLUMNS)
        | {f"current_{name}": record[name] for name in VALUES}
        | {
            "record_id": record["record_id"],
            "held_by": ", ".join(filter(None, [*record["open_rules"], record["problem"], record["hint"]])),
            "came_in": f"{record['_file']}, line {record['_line']}",
            "original_line": record["raw"],
        }
        for record in found
    ]


def _text(value: Any) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.isoformat() if isinstance(value, datetime) else value


def decisions_in(home: Home, snapshot: Snapshot, path: Path, decided_by: str, reason: str) -> list[Row]:
    """The rows that have an action or a new value. Without an action, a row is a fix."""
    usual = {"action": "fix", "decided_by": decided_by, "reason": reason}
    folder = home.settings.for_files("decisions")
    blanks = {name: folder.values.get(name, {}) | {"": value} for name, value in usual.items()}
    settings = folder.model_copy(
        update={"defaults": folder.defaults | usual, "values": folder.values | blanks}
    )
    try:
        records = rehearsal.read(home, path.read_bytes(), settings)
    except Refusal as refusal:
        raise UsageError(f"{path}: {refusal}") from None
    lines, currencies = [], snapshot.commit_log.batch(snapshot.batch).currencies if snapshot.batch else []
    for row in records.select(["_line", "problem", "decision"]).to_pylist():
        decision = row["decision"]
        if found := rehearsal.mistake(row["problem"], decision, currencies):
            raise UsageError(f"{path}, line {row['_line']}: {found}. Nothing was written.")
        new = [name for name in VALUES if decision[name] is not None]
        if decision["action"] != "fix" or new:
            lines.append({name: _text(value) for name, value in decision.items() if value is not None})
    if not lines:
        raise UsageError(f"{path} has no action and no new value. Type them beside the current_ columns.")
    return lines
