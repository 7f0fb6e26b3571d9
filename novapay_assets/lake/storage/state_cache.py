"""Small JSON files beside a folder's tables. They save work or time, and losing one changes no row.

Without `audit`, a lake that had failed its audit is trusted until the next pass audits it again.
"""

import json
from typing import Any

from novapay_assets.lake.storage.folders import OWN, Folder


def read(folder: Folder, name: str) -> dict[str, Any]:
    try:
        return json.loads(folder.read(f"{OWN}/notes/{name}.json"))
    except (FileNotFoundError, ValueError):
        return {}


def keep(folder: Folder, name: str, state: dict[str, Any]) -> None:
    folder.write(f"{OWN}/notes/{name}.json", json.dumps(state).encode())
