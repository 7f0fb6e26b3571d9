"""A message, and the escaping of text that came from a provider's file."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from novapay_assets.notifications.receivers import Audience

# Chat services find mentions, tags and links in plain text, and they share no way to escape them. So those
# characters are replaced with look-alikes, which no service acts on.
_INERT = str.maketrans({"<": "‹", ">": "›", "@": "＠", "[": "［", "]": "］", "`": "'"})


@dataclass(frozen=True)
class Message:
    audience: Audience
    kind: Literal["success", "warning", "failure"]
    # An event for programs has its id as the title, and its JSON as the body.
    title: str
    body: str
    # The batches whose alerts it lists.
    batches: list[int] = field(default_factory=list)
    # The page of the web app that it should link to, if its body has no links of its own.
    page: str | None = None


class Attempt(NamedTuple):
    """The result of one try to send a message to one URL."""

    # Whether all the URL's recipients have the message now.
    sent: bool
    # One for each recipient and piece that this try reached.
    receipts: Collection[str] = ()
    # Why it failed, as the rest of a sentence about the URL.
    error: str = "did not take a message"
    # For how many seconds the receiver asked to be left alone.
    retry_after: float = 0


def escape(text: object, limit: int = 700) -> str:
    """Returns the text as one line that can neither mention a person nor form a link."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text)[: limit + 1]).split())
    line = line.translate(_INERT).replace("://", ":／／")
    return line if len(line) <= limit else f"{line[: limit - 1]}…"
