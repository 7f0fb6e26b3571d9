"""What a file is read with, and how it is refused."""

from dataclasses import dataclass, field

from novapay_assets.errors import NovapayError
from novapay_assets.settings import Control, Feed, Kind, Reading

SEND_INSTEAD = "Send CSV, JSON, Parquet or xlsx: plain, in gzip or in zip."


class Refusal(NovapayError):
    """A file that cannot be read without a guess. Says why, and what settles it; quotes no record."""


@dataclass(frozen=True)
class Source:
    """A landing folder or a feed, with its settings."""

    kind: Kind
    settings: Reading
    timezone: str
    card_key: str | None = field(repr=False)

    @property
    def control(self) -> Control | None:
        return self.settings.control if isinstance(self.settings, Feed) else None

    @property
    def trailer(self) -> str | None:
        return self.control.trailer if self.control else None
