"""Who is notified. The URLs hold secrets, so they stay in the environment, and are never stored or logged."""

import os
from typing import Literal, get_args

Audience = Literal["fraud", "operations", "programs"]
AUDIENCES: tuple[Audience, ...] = get_args(Audience)
_EVERYONE = "NOVAPAY_NOTIFY"
_OWN: dict[Audience, str] = {"fraud": "NOVAPAY_NOTIFY_FRAUD", "operations": "NOVAPAY_NOTIFY_OPERATIONS"}
# Programs get signed events at one URL, where people get prose through Apprise.
WEBHOOK_URL, WEBHOOK_SECRET = "NOVAPAY_WEBHOOK_URL", "NOVAPAY_WEBHOOK_SECRET"


def variable_of(audience: Audience) -> str:
    if audience == "programs":
        return WEBHOOK_URL
    return _OWN[audience] if os.environ.get(_OWN[audience], "").strip() else _EVERYONE


def urls_of(audience: Audience) -> str:
    """Returns the audience's URLs as the user listed them, or an empty text if it has none."""
    return os.environ.get(variable_of(audience), "").strip()


def has_receivers() -> bool:
    return any(map(urls_of, AUDIENCES))


# The kinds of work whose failure and recovery are notified separately. "watch" is the sensor's.
Activity = Literal["pass", "publication", "checks", "watch"]
