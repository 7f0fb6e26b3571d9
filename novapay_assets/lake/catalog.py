"""What a lake has, as its `format.json` says: a format, tables, columns and steps."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from novapay_assets import __version__
from novapay_assets.errors import NovapayError
from novapay_assets.lake import shapes
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage import OWN, Folder

FORMAT = 2
_FILE = f"{OWN}/format.json"

# What the code has: each step's name, with the tables that it writes.
Layout = Mapping[str, Sequence[Table]]


@dataclass(frozen=True)
class Contents:
    # 0 where there is no lake yet.
    format: int
    tables: list[str]
    # Each step, with the last batch from before it was added. It takes the later ones only.
    steps: dict[str, int]
    # The digest of the layout whose columns its tables were last given.
    columns: str = ""
    # The same when it was made. While the two are equal, no stored row lacks a column.
    first_columns: str | None = None

    def extended(self, layout: Layout, last_batch: int) -> "Contents":
        tables = [table for tables in layout.values() for table in tables]
        names = list(dict.fromkeys([*self.tables, *(table.name for table in tables)]))
        steps = {name: self.steps.get(name, last_batch) for name in layout}
        columns = shapes.digest(tables)
        return Contents(FORMAT, names, steps, columns, self.first_columns if self.format else columns)


def _format_1() -> Contents:
    """Its file holds only the number."""
    # Each of these steps has a table of its name.
    steps = ["bronze", "fx_rates", "merchants", "customer_scd2", "labels", "silver", "risk_scores"]
    others = [
        "batches",
        "commits",
        "files",
        "customer_changes",
        "quarantine_events",
        "quarantine",
        "decisions",
    ]
    return Contents(1, [*steps, *others], dict.fromkeys([*steps, "reconciliation"], 0))


def read(folder: Folder) -> Contents:
    try:
        stored = json.loads(folder.read(_FILE))
        if (found := int(stored["format"])) <= FORMAT:
            return Contents(**stored) if "tables" in stored else _format_1()
    except FileNotFoundError:
        return Contents(0, [], {})
    except (ValueError, KeyError, TypeError):
        raise NovapayError(f"{folder.url}/{_FILE} is damaged. Restore it from a backup.") from None
    raise NovapayError(
        f"{folder.url} has format {found}, and NOVAPAY {__version__} reads up to format {FORMAT}. "
        "Nothing was changed. Upgrade NOVAPAY."
    )


def write(folder: Folder, contents: Contents) -> None:
    folder.write(_FILE, json.dumps(asdict(contents)).encode())
