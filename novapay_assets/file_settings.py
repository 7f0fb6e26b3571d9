"""How files are read: the settings of a feed, of a landing folder, and of a provider's layout."""

import codecs
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from novapay_assets.errors import InvalidKey


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'"{name}" is no IANA time zone, such as "Europe/Paris"') from None
    return name


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f'"{name}" is no text encoding, such as "cp1250"') from None
    return codecs.lookup(name).name


def _one_by_one(values: Any) -> Any:
    """`payment = ["Sale", "Gift"]` is short for `Sale = "payment"` and `Gift = "payment"`."""
    if not isinstance(values, dict):
        return values
    pairs = (
        [(theirs, first) for theirs in second] if isinstance(second, list) else [(first, second)]
        for first, second in values.items()
    )
    return {str(theirs): ours for each in pairs for theirs, ours in each}


Zone = Annotated[str, AfterValidator(_zone)]
Currency = Annotated[str, Field(pattern="^[A-Za-z]{3}$"), AfterValidator(str.upper)]
# By one of our columns or one of the file's fields, the values that meet it.
Conditions = dict[
    str, Annotated[list[str], BeforeValidator(lambda each: [each] if isinstance(each, str) else each)]
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Override(Section):
    """Gives other values to the rows that meet all of `when`, and none of `unless`."""

    when: Conditions = {}
    unless: Conditions = {}
    set: dict[str, str] = Field(min_length=1)


class FileSettings(Section):
    """How the files of a feed or a folder are read."""

    columns: dict[str, str] = {}
    values: dict[str, Annotated[dict[str, str], BeforeValidator(_one_by_one)]] = {}
    defaults: dict[str, str] = {}
    overrides: list[Override] = []
    records: str | None = None
    amount_unit: Literal["major", "minor", "hundredths"] = "major"
    # Where a provider's minor units are not those of ISO 4217.
    exponents: dict[Currency, Annotated[int, Field(ge=0, le=4)]] = {}
    negative_is_refund: bool = False
    signed: bool = False
    inverted: list[Literal["amount", "provider_fee", "stated_net", "stated_balance"]] = []
    id_from: list[str] = []
    date_format: str | None = None
    timezone: Zone | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    escape: str | None = Field(default=None, pattern=r'^[^"\w\s]$')
    header: list[str] | None = Field(default=None, min_length=1)
    skip_rows: list[Annotated[str, Field(min_length=1)]] = []
    # Empty, it says that no field gives the zone, whatever its name.
    timezone_column: str | None = None
    timezone_in_file_name: bool = False
    ids_look_like_cards: bool = False
    # Fields that mean nothing here, whatever their names or their values suggest.
    ignore: list[str] = []
    # The first cells of rows whose second cell counts records. The first of these that a file has is checked.
    count_rows: list[Annotated[str, Field(min_length=1)]] = []

    def names_used(self) -> dict[str, list[str]]:
        """By key, the columns of ours that it names."""
        named = {key: list(getattr(self, key)) for key in ("columns", "values", "defaults")}
        return named | {"overrides.set": [name for each in self.overrides for name in each.set]}

    def over(self, base: "FileSettings", keys: set[str] | None = None) -> dict[str, Any]:
        """The base's settings, with those that this one states in their place. Tables are added to."""
        merged = base.model_dump(include=set(FileSettings.model_fields))
        own = self.model_dump(include=keys, exclude_defaults=True)
        added = {key: merged[key] | own.get(key, {}) for key in ("columns", "defaults", "exponents")}
        values = {ours: merged["values"].get(ours, {}) | each for ours, each in own.get("values", {}).items()}
        longer = {key: merged[key] + own.get(key, []) for key in ("overrides", "ignore")}
        return merged | own | added | longer | {"values": merged["values"] | values}


class Control(Section):
    """Where a provider states a file's count and total: in a trailer row, or in a manifest beside it."""

    trailer: str | None = None
    manifest: str | None = None
    count: str | int | None = None
    total: str | int | None = None

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if bool(self.trailer) == bool(self.manifest):
            raise ValueError('give either trailer, such as "TOTAL", or manifest, such as ".ctl"')
        return self


class ProviderLayout(FileSettings):
    """The settings that read one kind of report. A file is of that kind if it has the layout's columns."""

    based_on: str | None = None
    # Those of `columns` that a report may lack.
    optional: list[str] = []
    # Further fields that it must have.
    known_by: list[str] = []


# What a layout says of its files holds in every feed. Settings left over from another reading would misread.
_LAYOUTS_OWN = {"records", "amount_unit", "negative_is_refund", "signed", "inverted", "header"}


class Feed(FileSettings):
    on_conflict: Literal["hold", "latest"] = "hold"
    control: Control | None = None
    expected_every_hours: float | None = Field(default=None, gt=0)
    # Empty, it says that the feed's sales are no other feed's, whatever their references.
    settles: str | None = None

    def under(self, layout: ProviderLayout) -> "Feed":
        return Feed(**self.over(layout, set(Feed.model_fields) - _LAYOUTS_OWN))


def resolved(
    layouts: Mapping[str, ProviderLayout], known: Mapping[str, ProviderLayout]
) -> dict[str, ProviderLayout]:
    """Each with all that it takes from the layout that it is based on: a known one, or one before it."""
    done: dict[str, ProviderLayout] = {}
    for name, layout in layouts.items():
        if layout.based_on:
            if not (base := done.get(layout.based_on) or known.get(layout.based_on)):
                raise InvalidKey(f"not one of {', '.join([*known, *done])}", "layouts", name, "based_on")
            optional = [ours for ours in base.optional if ours not in layout.columns] + layout.optional
            own = {"based_on": None, "optional": optional, "known_by": base.known_by + layout.known_by}
            layout = ProviderLayout.model_validate(layout.over(base) | own)
        done[name] = layout
    return done


@cache
def built_in_layouts() -> dict[str, ProviderLayout]:
    """They are written as a user writes one in novapay.toml."""
    folder = files("novapay_assets") / "ingestion" / "mapping" / "layouts"
    texts = (file.read_text("utf-8") for file in sorted(folder.iterdir(), key=lambda file: file.name))
    stated = {name: each for text in texts for name, each in tomllib.loads(text)["layouts"].items()}
    return resolved({name: ProviderLayout(**each) for name, each in stated.items()}, {})
