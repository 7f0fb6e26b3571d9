"""A home, and the settings in its novapay.toml."""

import codecs
import difflib
import os
import re
import stat
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from novapay_assets.errors import UsageError
from novapay_assets.folders import COLUMNS, KINDS

Engine = Literal["embedded", "spark", "databricks"]


def _folder(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"not one of {', '.join(KINDS)}")
    return name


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
Zone = Annotated[str, AfterValidator(_zone)]
Location = Annotated[str, AfterValidator(_location)]
Currency = Annotated[str, Field(pattern="^[A-Za-z]{3}$"), AfterValidator(str.upper)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class FileSettings(Section):
    """How the files of a feed or a folder are read."""

    columns: dict[str, str] = {}
    values: dict[str, dict[str, str]] = {}
    defaults: dict[str, str] = {}
    records: str | None = None
    amount_unit: Literal["major", "minor"] = "major"
    negative_is_refund: bool = False
    date_format: str | None = None
    timezone: Zone | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    escape: str | None = Field(default=None, pattern=r'^[^"\w\s]$')
    header: list[str] | None = Field(default=None, min_length=1)
    # Empty, it says that no field gives the zone, whatever its name.
    timezone_column: str | None = None
    ids_look_like_cards: bool = False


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


class Feed(FileSettings):
    on_conflict: Literal["hold", "latest"] = "hold"
    control: Control | None = None
    expected_every_hours: float | None = Field(default=None, gt=0)

    def for_reading(self) -> dict[str, Any]:
        """Those that bear on a record's values."""
        return self.model_dump(include=set(FileSettings.model_fields))


class Fx(Section):
    policy: Literal["same_day", "previous_day"] = "same_day"
    calendar: Literal["TARGET", "weekdays", "every_day"] = "TARGET"
    closed_days: list[date] = []


class Quarantine(Section):
    warn_after_hours: float = Field(default=24, ge=0)
    fail_after_hours: float = Field(default=72, ge=0)
    warn_above_records: int = Field(default=1000, ge=0)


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
    quarantine: Quarantine = Quarantine()
    engine: Engine = "embedded"
    landing: Location = "landing"
    lake: Annotated[Location, AfterValidator(_plain_url)] = "lake"
    spark: Spark = Spark()
    databricks: Databricks = Databricks()
    bigquery: BigQuery = BigQuery()
    upkeep: Upkeep = Upkeep()

    @model_validator(mode="after")
    def _names_known_columns(self) -> Self:
        sections: list[tuple[str, str, FileSettings]] = [
            *((f"feeds.{name}", "transactions", feed) for name, feed in self.feeds.items()),
            *((f"folders.{kind}", kind, folder) for kind, folder in self.folders.items()),
        ]
        for place, kind, reading in sections:
            for key in ("columns", "values", "defaults"):
                for name in getattr(reading, key):
                    # A customer may have any attribute.
                    if name not in COLUMNS[kind] and kind != "customers":
                        raise ValueError(f"{place}.{key}.{name}: not one of {', '.join(COLUMNS[kind])}")
        return self

    def feed(self, name: str) -> Feed:
        """A feed's own settings, over those of `[folders.transactions]`."""
        shared = self.folders.get("transactions", FileSettings()).model_dump(exclude_defaults=True)
        return Feed(**shared | self.feeds.get(name, Feed()).model_dump(exclude_unset=True))

    def for_files(self, kind: Kind, feed: str | None = None) -> FileSettings:
        return (
            self.feed(feed or "default") if kind == "transactions" else self.folders.get(kind, FileSettings())
        )

    def stored(self) -> str:
        """What a batch keeps, defaults included. Where and on what it ran changes no result."""
        spelled_out = {
            "feeds": {name: self.feed(name) for name in self.feeds},
            "folders": {kind: self.folders.get(kind, FileSettings()) for kind in KINDS},
        }
        kept = {"timezone", "currencies", "fx", "feeds", "folders", "quarantine"}
        return self.model_copy(update=spelled_out).model_dump_json(include=kept)


def _section_keys(path: tuple[Any, ...]) -> list[str]:
    """The keys allowed beside the one at `path`."""
    if len(path) == 1:
        return list(Settings.model_fields)
    if path[0] in ("feeds", "folders"):
        return list((Control if "control" in path[2:-1] else Feed).model_fields)
    return list(type(getattr(Settings(), path[0])).model_fields)


def _explain(error: Any) -> str:
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(error["loc"][-1], _section_keys(error["loc"]), n=1)
        return f'unknown key "{key}"' + (f' (did you mean "{close[0]}"?)' if close else "")
    message = error["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def parse_settings(text: str, source: str = "novapay.toml") -> Settings:
    try:
        return Settings(**tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{source}: {error}") from None
    except ValidationError as error:
        raise UsageError(f"{source}: " + "; ".join(map(_explain, error.errors()))) from None


def template(name: str) -> str:
    return (files("novapay_assets") / "templates" / name).read_text("utf-8")


def _make_private(home: Path) -> None:
    """A new home is for its owner alone. In a folder that has other uses, only the parts with data are."""
    is_in_use = home.is_dir() and any(home.iterdir())
    parts = [home / name for name in ("landing", "lake", "warehouse", "outbox", "dagster")]
    for folder in parts if is_in_use else [home]:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # One that someone else has prepared keeps what it gives its group.
        with suppress(PermissionError):
            folder.chmod(stat.S_IMODE(folder.stat().st_mode) & ~stat.S_IRWXO)


@dataclass(frozen=True)
class Home:
    """A folder with the settings, the policy and, by default, all the data."""

    path: Path
    settings: Settings

    @staticmethod
    def locate(given: str | Path | None = None) -> Path:
        return Path(given or os.environ.get("NOVAPAY_HOME") or "novapay-home").expanduser().resolve()

    @classmethod
    def open(cls, given: str | Path | None = None) -> Self:
        path = cls.locate(given)
        file = path / "novapay.toml"
        try:
            settings = parse_settings(file.read_text("utf-8-sig"), str(file))
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(f"{path} has no novapay.toml. Run `novapay init`, or pass --home.") from None
        except UnicodeDecodeError:
            raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        if engine := os.environ.get("NOVAPAY_ENGINE"):
            if engine not in get_args(Engine):
                raise UsageError(f'NOVAPAY_ENGINE is "{engine}", not one of {", ".join(get_args(Engine))}.')
            settings = settings.model_copy(update={"engine": engine})
        home = cls(path, settings)
        for place in (home.lake, str(home.warehouse)):
            if found := re.search(r"[][|\\]|%[0-9A-Fa-f]{2}", place):
                raise UsageError(f'Delta tables cannot be kept under {place}: its path has "{found[0]}".')
        return home

    @classmethod
    def create(cls, given: str | Path | None = None) -> Self:
        """Writes whatever a home lacks, and keeps what it has."""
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

    def _place(self, location: str) -> str:
        return location if "://" in location else str((self.path / Path(location).expanduser()).resolve())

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
