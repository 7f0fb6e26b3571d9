"""What a file is read with, and how it is refused."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from novapay_assets.errors import NovapayError
from novapay_assets.file_settings import Control, Feed, FileSettings, ProviderLayout, built_in_layouts
from novapay_assets.ingestion.landing.paths import Place
from novapay_assets.ingestion.values.transaction_types import TYPES
from novapay_assets.settings import Kind, Settings

SEND_INSTEAD = "Send CSV, JSON, Parquet or xlsx: plain, in gzip or in zip."


class Refusal(NovapayError):
    """A file that cannot be read without a guess. Says why, and what settles it; quotes no record."""


class OutOfMemory(Refusal):
    """The same bytes may well be read another time."""


@contextmanager
def refusing_on_failure() -> Iterator[None]:
    """Whatever stops the reading of one file refuses it, so that it holds up no other."""
    try:
        yield
    except Refusal:
        raise
    except MemoryError:
        raise OutOfMemory("reading it takes more memory than there is. Split it, or land it again.") from None
    # A panic in a library that is written in Rust is no Exception.
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        # The error's own text is left out, since it may quote a card.
        raise Refusal(
            f"it could not be read ({type(error).__name__}). Check that it opens elsewhere; if so, this is a "
            "fault in NOVAPAY, and the file is tried again by the next version."
        ) from error


@dataclass(frozen=True)
class Source:
    """A landing folder or a feed, with its settings."""

    kind: Kind
    settings: FileSettings
    timezone: str
    card_key: str | None = field(repr=False)
    # An older batch reads its held records with the types that it had, and without the columns added since.
    types: tuple[str, ...] = tuple(TYPES)
    later_columns: tuple[str, ...] = ()
    # Those of novapay.toml.
    own_layouts: Mapping[str, ProviderLayout] = field(default_factory=dict)
    # The one that `settings` has taken in.
    provider_layout: str | None = None
    # The shapes that its other files have shown to be of ids: see `card_like_ids`.
    id_shapes: frozenset[str] = frozenset()

    def under(self, name: str | None) -> "Source":
        """As it reads a file of this provider's layout, or of this bank's format."""
        if name and self.kind == "bank":
            # A statement's own format settles all that the settings say of a table.
            accounts = {"account": self.settings.values.get("account", {})}
            settings = FileSettings(values=accounts, ids_look_like_cards=self.settings.ids_look_like_cards)
            return replace(self, settings=settings, provider_layout=name)
        if name is None or not isinstance(self.settings, Feed):
            return self
        layout = self.own_layouts.get(name) or built_in_layouts()[name]
        return replace(self, settings=self.settings.under(layout), provider_layout=name)

    @property
    def control(self) -> Control | None:
        return self.settings.control if isinstance(self.settings, Feed) else None

    @property
    def trailer(self) -> str | None:
        return self.control.trailer if self.control else None


def source_of(place: Place, settings: Settings, key: str | None) -> Source:
    assert place.kind
    own = settings.for_files(place.kind, place.feed)
    return Source(place.kind, own, settings.timezone, key, own_layouts=settings.own_layouts())


def card_key() -> str | None:
    return os.environ.get("NOVAPAY_CARD_KEY") or None
