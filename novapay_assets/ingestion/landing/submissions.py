"""A person changes the lake as a provider does: by a file in landing."""

import json
import uuid
from collections.abc import Sequence

from novapay_assets.lake.clock import now
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.settings import Home, Kind


def content(lines: Sequence[Row]) -> bytes:
    """JSON lines, in which no text can be taken for a formula or a separator."""
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode(errors="replace")


def submit(home: Home, kind: Kind, name: str, lines: Sequence[Row]) -> str:
    """Gives the new file's path in landing. Paths sort in the order of their making."""
    path = f"{kind}/{now():%Y%m%dT%H%M%S.%fZ}-{name}-{uuid.uuid4().hex[:4]}.jsonl"
    open_folder(home.landing).write(path, content(lines))
    return path
