"""What the first reading of a file found."""

from collections import Counter
from dataclasses import dataclass, field

from novapay_assets.ingestion.cards.card_like_ids import Tally
from novapay_assets.ingestion.landing.growth import Growth
from novapay_assets.ingestion.landing.paths import Place
from novapay_assets.lake.storage.folders import Entry


@dataclass(frozen=True)
class Decided:
    """What a file's decisions name."""

    # The files that they void, in order.
    voids: tuple[str, ...] = ()
    # The records that they name by record_id: each one's file_id, and its number in that file.
    records: frozenset[tuple[str, int]] = frozenset()
    # Each feed, or None, with a transaction_id that they name with no record_id.
    transactions: frozenset[tuple[str | None, str]] = frozenset()
    closes: bool = False


@dataclass(frozen=True)
class SurveyedFile:
    entry: Entry
    # A file that has grown stays in the feed where it began, wherever it is now.
    place: Place
    sha256: str | None = None
    # The bytes that were hashed. Of a file that is being appended to, those of its whole lines.
    size: int | None = None
    refusal: str | None = None
    records: int = 0
    reading: str | None = None
    field_names: tuple[str, ...] = ()
    unplaced: tuple[str, ...] = ()
    has_references: bool = False
    card_like: Tally = field(default_factory=Counter)
    # That of its manifest or data file, if it has one: a change there earns a refused file another try.
    partner_stamp: str = ""
    # The hashes of the earlier contents that it begins with, longest first.
    begins_with: tuple[str, ...] = ()
    growth: Growth | None = None
    # The path that it had when it was ingested, if it is that very file and has left there.
    moved_from: str | None = None
    # Whether it may be such a file. In a bucket, a move cannot be told from a new upload.
    may_have_moved: bool = False
    # Its stamp when these very bytes were last taken at its path, if they were.
    earlier_stamp: str | None = None
    decided: Decided = Decided()

    @property
    def new_records(self) -> int:
        return self.records - (self.growth.records_before if self.growth else 0)
