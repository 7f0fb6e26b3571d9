"""Time zones as files name them: beside a time, in a column of their own, or in a column's name."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from tzlocal.windows_tz import win_tz

# Hours from UTC. CST, IST, BST, AST and GST each name several zones, and are read only as the feed's own.
_ABBREVIATED = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "mdt",
    -5: "est cdt",
    -4: "edt",
    -3.5: "nst",
    -3: "adt brt art",
    -2.5: "ndt",
    0: "z utc gmt wet",
    1: "west cet mez wat",
    2: "cest mesz eet sast cat",
    3: "eest msk trt eat idt",
    5: "pkt",
    7: "ict wib",
    8: "hkt sgt myt pht awst",
    9: "jst kst",
    9.5: "acst",
    10: "aest",
    10.5: "acdt",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_HOURS = {name: hours for hours, names in _ABBREVIATED.items() for name in names.split()}
# What Windows calls otherwise, or not at all. Each is given without "standard time".
_REGIONS = {
    "et": "America/New_York",
    "ct": "America/Chicago",
    "mt": "America/Denver",
    "pt": "America/Los_Angeles",
    "alaska": "America/Anchorage",
    "hawaii": "Pacific/Honolulu",
    "arizona": "America/Phoenix",
    "british": "Europe/London",
    "western european": "Europe/Lisbon",
    "eastern european": "Europe/Athens",
    "australian eastern": "Australia/Sydney",
    "australian central": "Australia/Adelaide",
    "australian western": "Australia/Perth",
    "japan": "Asia/Tokyo",
    "hong kong": "Asia/Hong_Kong",
    "mumbai": "Asia/Kolkata",
    "edinburgh": "Europe/London",
    "bern": "Europe/Zurich",
    "canberra": "Australia/Sydney",
    "wellington": "Pacific/Auckland",
    "beijing": "Asia/Shanghai",
    "new delhi": "Asia/Kolkata",
    "brasilia": "America/Sao_Paulo",
    "greenwich mean": "UTC",
    "coordinated universal": "UTC",
}
# A column's name serves all year, so there "CET" is the region's clock, in summer too.
_ALL_YEAR = {"est": "et", "edt": "et", "mst": "mt", "mdt": "mt", "pst": "pt", "pdt": "pt", "cdt": "ct"}
_ALL_YEAR |= dict.fromkeys(("cet", "cest", "mez", "mesz"), "paris") | {"aest": "sydney", "aedt": "sydney"}
# A bare -300 may as well be minutes.
_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+])(0?\d|1[0-4])(?:(?::|(?<=\d\d))([0-5]\d))?")
_AMBIGUOUS = ("cst", "ist", "bst", "ast", "gst")
_IN_NAME = re.compile(
    r"[(\[](?:in )?([^()\[\]]+)[)\]]"
    r"|(?:^|[ _.-]|(?<=[a-z])(?=[UG]))(?i:((?:utc|gmt)(?:[-+]\d[\d:]*)?))(?![a-z])"
    r"|[ _.-](?i:([pmce][sd]t|cest?|cet|jst|hkt|bst|ist))$"
)


@cache
def _countries() -> dict[str, str]:
    lines = (files("tzdata") / "zoneinfo" / "zone.tab").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {zone: country for country, _, zone, *_ in rows}


def country_of(zone: str) -> str | None:
    return _countries().get(zone)


def _region(words: str) -> str:
    return re.sub(r"( (standard|daylight|summer))?( time)?( \((us|canada).*\))?$", "", words, count=1)


@cache
def _iana_names() -> list[str]:
    return (files("tzdata") / "zones").read_text("utf-8").split()


@cache
def _by_name() -> dict[str, str]:
    """IANA's names, their cities, and the names of Windows and most of Ruby on Rails'."""
    iana = {name.lower(): name for name in _iana_names() if "/" in name}
    cities = {name.rpartition("/")[2].replace("_", " ").lower(): name for name in _countries()}
    return iana | cities | {_region(name.lower()): zone for name, zone in win_tz.items()} | _REGIONS


def abbreviated(name: str, wall: datetime, home: tzinfo) -> tzinfo | None:
    """What the feed's own zone calls so at that time, or else what all the world does."""
    for fold in (0, 1):
        local = wall.replace(tzinfo=home, fold=fold)
        if local.tzname() == name.upper():
            return timezone(local.utcoffset() or timedelta())
    return timezone(timedelta(hours=_HOURS[name])) if name in _HOURS else None


@lru_cache(4096)
def named(text: str, home: tzinfo) -> tzinfo | None:
    """The zone that a text names, in any usual way. `home` settles an abbreviation that several share."""
    # Windows shows the winter's offset before each name.
    words = re.sub(r"^\((utc|gmt)[^)]*\) (?=\w)", "", " ".join(text.lower().replace("−", "-").split()))
    if offset := _OFFSET.fullmatch(words.strip("()")):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-span if offset[1] == "-" else span)
    for month in (1, 7):
        if zone := abbreviated(words, datetime(2025, month, 15), home):  # noqa: DTZ001
            return zone
    name = _by_name().get(_region(words.partition(",")[0]))
    return ZoneInfo(name) if name else None


def in_name(name: str, home: tzinfo) -> tuple[str, str | None]:
    """A column's name without its zone, as in `Date (UTC)` or `created_utc`; and that zone, for `named`."""
    for found in _IN_NAME.finditer(name):
        stated = next(filter(None, found.groups())).lower()
        if stated in _AMBIGUOUS and named(stated, home):
            stated = str(home)
        if stated in _AMBIGUOUS or named(stated := _ALL_YEAR.get(stated, stated), home):
            return name[: found.start()] + name[found.end() :], stated
    return name, None


def ending(file_name: str) -> str | None:
    """The zone in a name such as `report_Asia-Hong_Kong (1).csv`, where a dash stands for the slash."""
    name = file_name.rpartition("/")[2].lower()
    places = (each for each in _iana_names() if "/" in each or each in ("UTC", "GMT"))
    found = (each for each in places if f"_{each.lower().replace('/', '-')}" in name)
    return max(found, key=len, default=None)
