"""What a lake has, as its `format.json` says: a format, tables, columns and steps."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from novapay_assets import __version__
from novapay_assets.errors import NovapayError
from novapay_assets.lake.delta import shapes
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage.folders import OWN, Folder

FORMAT = 3
_FILE = f"{OWN}/format.json"

# What the code has: each step's name, with the tables that it writes.
LakeSchema = Mapping[str, Sequence[Table]]


class NeedsUpgrade(NovapayError):
    """The lake has an earlier format, which only `migrations` can read."""


@dataclass(frozen=True)
class Contents:
    # Empty where there is no lake yet.
    tables: list[str]
    # Each step, with the last batch from before it was added. It takes the later ones only.
    steps: dict[str, int]
    # The digest of the layout whose columns its tables were last given.
    columns: str = ""
    # The last batch that is sealed (see `lake/seal.py`), or 0 if none is.
    sealed: int = 0

    def extended(self, lake_schema: LakeSchema, last_batch: int) -> "Contents":
        tables = [table for tables in lake_schema.values() for table in tables]
        names = list(dict.fromkeys([*self.tables, *(table.name for table in tables)]))
        steps = {name: self.steps.get(name, last_batch) for name in lake_schema}
        return replace(self, tables=names, steps=steps, columns=shapes.digest(tables))


def _damaged(folder: Folder) -> NovapayError:
    return NovapayError(f"{folder.url}/{_FILE} is damaged. Restore it from a backup.")


def stored(folder: Folder) -> tuple[int, dict[str, Any]]:
    """The lake's format, and all else that the file says. A folder with no lake has today's format."""
    try:
        stated = dict(json.loads(folder.read(_FILE)))
        return int(stated.pop("format")), stated
    except FileNotFoundError:
        return FORMAT, asdict(Contents([], {}))
    except (ValueError, KeyError, TypeError):
        raise _damaged(folder) from None


def read(folder: Folder) -> Contents:
    found, stated = stored(folder)
    if found < FORMAT:
        raise NeedsUpgrade(
            f"{folder.url} has format {found}, and NOVAPAY {__version__} works on format {FORMAT}. "
            "Nothing was changed. Back up the lake, and then run `novapay upgrade`."
        )
    if found > FORMAT:
        raise NovapayError(
            f"{folder.url} has format {found}, and NOVAPAY {__version__} reads up to format {FORMAT}. "
            "Nothing was changed. Upgrade NOVAPAY."
        )
    try:
        return Contents(**stated)
    except TypeError:
        raise _damaged(folder) from None


def write(folder: Folder, contents: Contents) -> None:
    folder.write(_FILE, json.dumps({"format": FORMAT, **asdict(contents)}).encode())
