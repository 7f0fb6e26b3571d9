"""What a file is read with, and how it is refused."""

import os
from dataclasses import dataclass, field

from novapay_assets.errors import NovapayError
from novapay_assets.settings import Control, Feed, FileSettings, Kind

SEND_INSTEAD = "Send CSV, JSON, Parquet or xlsx: plain, in gzip or in zip."


class Refusal(NovapayError):
    """A file that cannot be read without a guess. Says why, and what settles it; quotes no record."""


@dataclass(frozen=True)
class Source:
    """A landing folder or a feed, with its settings."""

    kind: Kind
    settings: FileSettings
    timezone: str
    card_key: str | None = field(repr=False)

    @property
    def control(self) -> Control | None:
        return self.settings.control if isinstance(self.settings, Feed) else None

    @property
    def trailer(self) -> str | None:
        return self.control.trailer if self.control else None


def card_key() -> str | None:
    return os.environ.get("NOVAPAY_CARD_KEY") or None
