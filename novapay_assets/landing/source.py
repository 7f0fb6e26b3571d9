"""What a file is read with, and the limits past which it is refused."""

from dataclasses import dataclass, field

from novapay_assets.errors import NovapayError
from novapay_assets.settings import Control, Feed, Kind, Reading

MIB = 2**20
MAX_FILE_BYTES = 1024 * MIB
MAX_UNPACKED_BYTES = 1024 * MIB
MAX_LINES = 20_000_000
MAX_RECORD_CHARS = MIB
MAX_FIELDS = 1000
MAX_NESTING = 32
# A sheet is held whole in memory, empty cells too.
MAX_SHEET_CELLS = 20_000_000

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


def oversized() -> Refusal:
    return Refusal(f"it is larger than the limit of {MAX_FILE_BYTES // MIB:,} MiB. Split it.")


def too_long(line: int) -> Refusal:
    return Refusal(
        f"line {line}: a record is longer than the limit of {MAX_RECORD_CHARS // MIB} MiB. "
        "Send one record a line, without attachments."
    )


def too_wide() -> Refusal:
    return Refusal(f"it has more than the limit of {MAX_FIELDS:,} fields. Export fewer.")


def too_many() -> Refusal:
    return Refusal(f"it has more than the limit of {MAX_LINES:,} lines. Split it.")


def too_deep(line: int) -> Refusal:
    return Refusal(f"line {line}: nested deeper than the limit of {MAX_NESTING} levels. Flatten it.")


def too_large() -> Refusal:
    return Refusal(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // MIB:,} MiB. Split it.")
