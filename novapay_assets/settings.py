"""A home, and the settings in its novapay.toml."""

import json
import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from novapay_assets.errors import InvalidKey, UsageError
from novapay_assets.file_settings import (
    Currency,
    Feed,
    FileSettings,
    ProviderLayout,
    Section,
    Zone,
    built_in_layouts,
    resolved,
)
from novapay_assets.folders import COLUMNS, KINDS
from novapay_assets.toml_file import TomlFile, read_saved

Engine = Literal["embedded", "spark", "databricks"]
ACCOUNTS = (
    *("sales", "refunds", "chargebacks", "fees", "other", "fx_difference"),
    *("unsettled", "provider", "in_transit", "bank"),
)
# The folders of a home that hold data.
_PARTS = ("landing", "lake", "warehouse", "outbox", "dagster")


def _folder(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"not one of {', '.join(KINDS)}")
    return name


def _chart(accounts: Any) -> Any:
    """A number may be written without quotes."""
    if not isinstance(accounts, dict):
        return accounts
    if unknown := [name for name in accounts if name not in ACCOUNTS]:
        raise InvalidKey(f"not one of {', '.join(ACCOUNTS)}", unknown[0])
    return {name: str(each) if type(each) is int else each for name, each in accounts.items()}


def _location(place: str) -> str:
    if not place or ("://" in place and not place.startswith("gs://")):
        raise ValueError("give a folder, or a gs:// URL")
    if place.startswith("gs://") and not re.fullmatch(r"gs://[a-z0-9][a-z0-9._-]+(/[^/]+)*/*", place):
        raise ValueError("give gs://bucket/folder, with the bucket's name in lower case")
    return place.rstrip("/")


def _plain_url(place: str) -> str:
    # The engines escape other characters, each in its own way, and would write to different places.
    if place.startswith("gs://") and not re.fullmatch(r"gs:/(/\w[\w.=-]*)+", place, re.ASCII):
        raise ValueError("name its folders on gs:// with letters a to z, digits and _ . = - only")
    return place


def _volume(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError('give its path, such as "/Volumes/main/novapay/jobs"')
    return path.rstrip("/")


# The name of a landing folder.
Kind = Annotated[str, AfterValidator(_folder)]
Location = Annotated[str, AfterValidator(_location)]


class Fx(Section):
    policy: Literal["same_day", "previous_day"] = "same_day"
    calendar: Literal["TARGET", "weekdays", "every_day"] = "TARGET"
    closed_days: list[date] = []


class Quarantine(Section):
    warn_after_hours: float = Field(default=24, ge=0)
    fail_after_hours: float = Field(default=72, ge=0)
    warn_above_records: int = Field(default=1000, ge=0)


class Settlement(Section):
    warn_after_days: int = Field(default=7, ge=0)


class Spark(Section):
    master: str = "local[*]"
    config: dict[str, str] = {}


class Databricks(Section):
    volume: Annotated[str, AfterValidator(_volume)] | None = None
    cluster: str | None = None
    environment_version: int = Field(default=5, ge=4)
    secret_scope: str = "novapay"


class BigQuery(Section):
    # These two are written into SQL. A project may be scoped by a domain: example.com:my-project.
    project: str | None = Field(default=None, pattern=r"^([a-z0-9.-]+:)?[a-z0-9][a-z0-9_-]*$")
    dataset: str = Field(default="novapay", pattern=r"^[A-Za-z0-9_]+$")
    location: str = "EU"
    endpoint: str | None = Field(default=None, pattern="^https?://.")
    min_interval_seconds: float = Field(default=300, ge=0)


class Upkeep(Section):
    keep_runs_days: float = Field(default=14, gt=0)


class Settings(Section):
    timezone: Zone = "Europe/Paris"
    currencies: list[Currency] | None = None
    fx: Fx = Fx()
    feeds: dict[str, Feed] = {}
    folders: dict[Kind, FileSettings] = {}
    layouts: dict[str, ProviderLayout] = {}
    quarantine: Quarantine = Quarantine()
    settlement: Settlement = Settlement()
    accounts: Annotated[dict[str, Annotated[str, Field(min_length=1)]], BeforeValidator(_chart)] = {}
    engine: Engine = "embedded"
    landing: Location = "landing"
    lake: Annotated[Location, AfterValidator(_plain_url)] = "lake"
    spark: Spark = Spark()
    databricks: Databricks = Databricks()
    bigquery: BigQuery = BigQuery()
    upkeep: Upkeep = Upkeep()

    @model_validator(mode="after")
    def _names_known_columns(self) -> Self:
        sections: list[tuple[tuple[str, str], str, FileSettings]] = [
            *((("feeds", name), "transactions", feed) for name, feed in self.feeds.items()),
            *((("folders", kind), kind, folder) for kind, folder in self.folders.items()),
            *((("layouts", name), "transactions", layout) for name, layout in self.layouts.items()),
        ]
        for place, kind, reading in sections:
            for key, names in reading.names_used().items():
                for name in names:
                    # A customer may have any attribute.
                    if name not in COLUMNS[kind] and kind != "customers":
                        why = f"not one of {', '.join(COLUMNS[kind])}"
                        raise InvalidKey(why, *place, *key.split("."), name)
        return self

    @model_validator(mode="after")
    def _layouts_can_be_told(self) -> Self:
        for name, layout in self.own_layouts().items():
            named = {ours for ours, theirs in layout.columns.items() if theirs}
            if len(named - set(layout.optional)) < 2:
                raise InvalidKey("name two or more, by which its files are known", "layouts", name, "columns")
        return self

    @model_validator(mode="after")
    def _settles_a_shop(self) -> Self:
        for provider, shop in self.shops.items():
            if shop in self.shops:
                raise InvalidKey(
                    "name a shop's feed, which settles none itself", "feeds", provider, "settles"
                )
        return self

    @property
    def shops(self) -> dict[str, str]:
        """By a provider's feed, the feed whose sales it settles."""
        return {name: feed.settles for name, feed in self.feeds.items() if feed.settles}

    @property
    def restating(self) -> list[str]:
        """The feeds whose resends replace a booking."""
        return [name for name, feed in self.feeds.items() if feed.on_conflict == "latest"]

    def own_layouts(self) -> dict[str, ProviderLayout]:
        return resolved(self.layouts, built_in_layouts()) if self.layouts else {}

    def reads_like(self, other: "Settings", feed: str) -> bool:
        """Whether both give a record of the feed the same values."""
        own, others = (
            each.feed(feed).model_dump(include=set(FileSettings.model_fields)) for each in (self, other)
        )
        return own == others and (bool(own["columns"]) or self.layouts == other.layouts)

    def feed(self, name: str) -> Feed:
        """A feed's own settings, over those of `[folders.transactions]`."""
        shared = self.folders.get("transactions", FileSettings()).model_dump(exclude_defaults=True)
        return Feed(**shared | self.feeds.get(name, Feed()).model_dump(exclude_unset=True))

    def for_files(self, kind: Kind, feed: str | None = None) -> FileSettings:
        return (
            self.feed(feed or "default") if kind == "transactions" else self.folders.get(kind, FileSettings())
        )

    @classmethod
    def from_stored(cls, stored: str) -> Self:
        """A batch may name a landing folder that someone had added to the code that made it."""
        kept = json.loads(stored)
        folders = {kind: each for kind, each in kept["folders"].items() if kind in KINDS}
        return cls.model_validate(kept | {"folders": folders})

    def stored(self) -> str:
        """What a batch keeps, defaults included. Where and on what it ran changes no result."""
        spelled_out = {
            "feeds": {name: self.feed(name) for name in self.feeds},
            "folders": {kind: self.folders.get(kind, FileSettings()) for kind in KINDS},
        }
        kept = {"timezone", "currencies", "fx", "feeds", "folders", "layouts", "quarantine"}
        kept |= {"settlement", "accounts"}
        return self.model_copy(update=spelled_out).model_dump_json(include=kept)


def parse_settings(text: str, source: str = "novapay.toml") -> Settings:
    return TomlFile(text, source).load(Settings)


def template(name: str) -> str:
    return (files("novapay_assets") / "templates" / name).read_text("utf-8")


def _close_to_others(folder: Path) -> None:
    """One that someone else has prepared keeps what it gives its group."""
    with suppress(PermissionError, FileNotFoundError):
        folder.chmod(stat.S_IMODE(folder.stat().st_mode) & ~stat.S_IRWXO)


def _is_in_use(folder: Path) -> bool:
    """A newly formatted volume counts as empty."""
    return folder.is_dir() and any(each.name != "lost+found" for each in folder.iterdir())


def _make_private(home: Path) -> None:
    """A new home is for its owner alone. In a folder that has other uses, only the parts with data are."""
    for folder in (home / name for name in _PARTS) if _is_in_use(home) else [home]:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _close_to_others(folder)


@dataclass(frozen=True)
class Home:
    """A folder with the settings, the policy and, by default, all the data."""

    path: Path
    settings: Settings
    # When novapay.toml was last saved, in seconds since the epoch.
    settings_saved_at: float = 0

    @staticmethod
    def locate(given: str | Path | None = None) -> Path:
        return Path(given or os.environ.get("NOVAPAY_HOME") or "novapay-home").expanduser().resolve()

    @classmethod
    def open(cls, given: str | Path | None = None) -> Self:
        path = cls.locate(given)
        file = path / "novapay.toml"
        try:
            settings, saved_at = parse_settings(read_saved(file), str(file)), file.stat().st_mtime
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(
                f"{path} has no novapay.toml. If it had one, put it back: the defaults may read your files "
                "otherwise. For a new home, run `novapay init`. For another home, pass --home."
            ) from None
        except UnicodeDecodeError:
            raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        if engine := os.environ.get("NOVAPAY_ENGINE"):
            if engine not in get_args(Engine):
                raise UsageError(f'NOVAPAY_ENGINE is "{engine}", not one of {", ".join(get_args(Engine))}.')
            settings = settings.model_copy(update={"engine": engine})
        home = cls(path, settings, saved_at)
        for place in (home.lake, str(home.warehouse)):
            if found := re.search(r"[][|\\]|%[0-9A-Fa-f]{2}", place):
                raise UsageError(f'Delta tables cannot be kept under {place}: its path has "{found[0]}".')
        return home

    @classmethod
    def create(cls, given: str | Path | None = None) -> Self:
        """Writes whatever a home lacks, and keeps what it has. Only `init` may ask this of a used folder."""
        path = cls.locate(given)
        if not (path / "novapay.toml").exists():
            _make_private(path)
        for name in ("policy.toml", "novapay.toml"):
            if not (path / name).exists():
                (path / name).write_text(template(name), "utf-8")
        home = cls.open(path)
        if "://" not in home.landing:
            for kind in KINDS:
                Path(home.landing, kind).mkdir(parents=True, exist_ok=True)
        return home

    @classmethod
    def open_or_create(cls, given: str | Path | None = None) -> Self:
        """Creates a home only in an empty or absent folder. In any other, the settings may have been lost."""
        return cls.open(given) if _is_in_use(cls.locate(given)) else cls.create(given)

    def _place(self, location: str) -> str:
        return location if "://" in location else str((self.path / Path(location).expanduser()).resolve())

    def close_to_others(self) -> None:
        """Does for an existing home what is done for a new one: see `_make_private`."""
        own = {
            *_PARTS,
            "novapay.toml",
            "policy.toml",
            "bigquery.json",
            "lost+found",
            self.simulation_file.name,
        }
        has_other_uses = any(each.name not in own for each in self.path.iterdir())
        for folder in (self.path / name for name in _PARTS) if has_other_uses else [self.path]:
            _close_to_others(folder)

    @property
    def landing(self) -> str:
        return self._place(self.settings.landing)

    @property
    def lake(self) -> str:
        return self._place(self.settings.lake)

    @property
    def warehouse(self) -> Path:
        return self.path / "warehouse"

    @property
    def policy_file(self) -> Path:
        return self.path / "policy.toml"

    @property
    def simulation_file(self) -> Path:
        """Exists in a home that `novapay simulate` has written to."""
        return self.path / "simulation.json"
