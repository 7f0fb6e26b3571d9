"""Who is told. The URLs hold secrets, so they stay in the environment, and are never stored or logged."""

import os
from typing import Literal, get_args

Audience = Literal["fraud", "operations"]
AUDIENCES: tuple[Audience, ...] = get_args(Audience)
_EVERYONE = "NOVAPAY_NOTIFY"
_OWN: dict[Audience, str] = {"fraud": "NOVAPAY_NOTIFY_FRAUD", "operations": "NOVAPAY_NOTIFY_OPERATIONS"}


def variable_of(audience: Audience) -> str:
    return _OWN[audience] if os.environ.get(_OWN[audience], "").strip() else _EVERYONE


def urls_of(audience: Audience) -> str:
    """As the user listed them; empty if nobody is told."""
    return os.environ.get(variable_of(audience), "").strip()


def anyone_listens() -> bool:
    return any(map(urls_of, AUDIENCES))


# What can fail, apart from the others.
Activity = Literal["pass", "publication", "checks", "watch"]
