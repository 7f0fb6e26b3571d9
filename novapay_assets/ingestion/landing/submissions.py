"""Writes a person's decisions, verdicts and list changes to landing.

A person changes the lake in the same way as a provider: through a file that the next pass ingests.
"""

import json
import uuid
from collections.abc import Sequence

from novapay_assets.lake.clock import now
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.settings import Home, Kind


def as_json_lines(lines: Sequence[Row]) -> bytes:
    """Encodes rows as JSON Lines, in which no text can be mistaken for a formula or a separator."""
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode(errors="replace")


def submit(home: Home, kind: Kind, name: str, lines: Sequence[Row]) -> str:
    """Writes the rows to a new file in landing, and returns its path. These paths sort by creation time."""
    path = f"{kind}/{now():%Y%m%dT%H%M%S.%fZ}-{name}-{uuid.uuid4().hex[:4]}.jsonl"
    open_folder(home.landing).write(path, as_json_lines(lines))
    return path
