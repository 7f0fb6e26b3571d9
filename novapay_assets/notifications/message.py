"""A message, and how a provider's words are made harmless in one."""

from dataclasses import dataclass, field
from typing import Literal

from novapay_assets.notifications.receivers import Audience

# Chat services read mentions, tags and links out of plain text, each with escapes of its own, or none.
# Look-alikes are inert in them all.
_INERT = str.maketrans({"<": "‹", ">": "›", "@": "＠", "[": "［", "]": "］", "`": "'"})


@dataclass(frozen=True)
class Message:
    audience: Audience
    kind: Literal["success", "warning", "failure"]
    title: str
    body: str
    # The batches whose alerts it tells.
    batches: list[int] = field(default_factory=list)


def escape(text: object, limit: int = 700) -> str:
    """One line that pings nobody, and links nowhere."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text)[: limit + 1]).split())
    line = line.translate(_INERT).replace("://", ":／／")
    return line if len(line) <= limit else f"{line[: limit - 1]}…"
