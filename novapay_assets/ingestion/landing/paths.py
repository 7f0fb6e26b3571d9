"""What a path in landing says about its file: its folder, its feed, and whether it is a temporary file."""

import calendar
import re
from typing import NamedTuple

from novapay_assets.folders import KINDS
from novapay_assets.settings import Kind, Settings

# A leading dot alone does not make a file temporary: `.march.csv` is read. Hidden folders belong to tools,
# and are skipped.
_TEMPORARY = re.compile(
    r"""\.(tmp|temp|part|partial|filepart|crdownload|download|crc|swp|lock|gstmp|inprogress|uploading)(/|$)
    | (~|\._copying_|\.tmp[.-]?\d+)$
    | (^|/)( ~\$ | \.~ | \._ | _(started|committed)_\d | (_temporary|__macosx|\.[^/]+)/
           | (_success|thumbs\.db|desktop\.ini)$
           | \.(?![^/]*\.(csv|tsv|txt|json|jsonl|ndjson|parquet|xlsx|gz|zip)$)[^/]*$ )""",
    re.IGNORECASE | re.VERBOSE,
)
_MONTHS = (
    "jan(uary|v|vier)?|feb(ruary)?|f[ée]v(r|rier)?|mar(ch|s)?|apr(il)?|avr(il)?|ma[iy]|june?|juin|july?|juil(let)?"
    "|aug(ust)?|ao[uû]t|sep(t|tember|tembre)?|oct(ober|obre)?|nov(ember|embre)?|d[ée]c(ember|embre)?"
)
_YEAR, _MONTH, _DAY = r"(199\d|20\d\d)", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_CLOCK = r"([-_ T]?([01]\d|2[0-3])([-_.:h]?[0-5]\d){0,2}(\.\d+)?(Z|[-+]\d\d:?\d\d)?)?"
_GAP = "[-_., ]+"
# Between separators, a day or a month may lack its leading zero.
_LOOSE_MONTH, _LOOSE_DAY = f"({_MONTH}|[1-9]|{_MONTHS})", f"({_DAY}|[1-9])"
_DAY_AND_MONTH = f"({_LOOSE_DAY}{_GAP}{_LOOSE_MONTH}|{_LOOSE_MONTH}{_GAP}{_LOOSE_DAY})"
_PART_OF_YEAR = rf"({_MONTH}|{_MONTHS}|Q[1-4]|W[0-5]?\d)"
_DATE = re.compile(
    "|".join(
        (
            rf"{_YEAR}([-_., ]*{_PART_OF_YEAR}|{_GAP}[1-9])?",
            rf"({_PART_OF_YEAR}[-_., ]*|[1-9]{_GAP}){_YEAR}",
            rf"({_MONTHS})[-_., ]*\d\d",
            rf"{_YEAR}({_MONTH}{_DAY}|{_GAP}{_LOOSE_MONTH}{_GAP}{_LOOSE_DAY}){_CLOCK}",
            rf"({_DAY}{_MONTH}|{_MONTH}{_DAY}|{_LOOSE_DAY}({_MONTHS})|{_DAY_AND_MONTH}{_GAP})({_YEAR}{_CLOCK}|\d\d)",
            rf"\d\d({_MONTH}{_DAY}|{_GAP}{_MONTH}{_GAP}{_DAY})",
        )
    ),
    re.IGNORECASE,
)
# The keys of date partitions as Hive and Spark name them, such as `year=2025`.
_DATE_KEY = re.compile(r"(.*_)?(year|month|week|day|hour|date|dt|ds)", re.IGNORECASE)
FEED_RULE = (
    "A file's feed is its first folder under transactions. A folder named like a year, a month or a date is "
    "not a feed, unless the settings name it. Its files belong to the feed default."
)


def _is_date(folder: str) -> bool:
    """Returns whether a folder is named like a date.

    Such a folder is not a feed. If it were, a record that is sent again tomorrow would be booked twice.
    """
    name, equals, value = folder.rpartition("=")
    if day := re.match(rf"{_YEAR}[-_. ]?{_MONTH}[-_. ]?{_DAY}", value):
        year, month, number = map(int, day.groups())
        if number > calendar.monthrange(year, month)[1]:
            return False
    return bool(_DATE.fullmatch(value) or (equals and _DATE_KEY.fullmatch(name)))


class Place(NamedTuple):
    """Where a file belongs: its landing folder (`kind`) and, for transactions, its feed."""

    kind: Kind | None
    feed: str | None


def _named_feeds(settings: Settings) -> set[str]:
    return {*settings.feeds, *settings.shops.values()}


def place_of(path: str, settings: Settings | None = None) -> Place:
    """Returns a path's landing folder and feed. Without the settings, only the folder is reliable."""
    *folders, _ = path.split("/")
    kind = next((kind for kind in KINDS if folders and folders[0].lower() == kind), None)
    if kind != "transactions":
        return Place(kind, None)
    named = {name.casefold() for name in _named_feeds(settings)} if settings else ()
    is_feed = len(folders) > 1 and (folders[1].casefold() in named or not _is_date(folders[1]))
    return Place(kind, folders[1] if is_feed else "default")


def feed_case_mismatch(feed: str | None, settings: Settings) -> str | None:
    """Returns the reason to refuse a feed's files if the settings spell its name in another letter case."""
    named = _named_feeds(settings)
    alike = sorted(
        name for name in named if feed and feed not in named and name.casefold() == feed.casefold()
    )
    if not alike:
        return None
    return (
        f'its folder is "{feed}", and the settings name the feed "{alike[0]}". Rename the folder, or spell '
        f"the name alike in novapay.toml. If they are two feeds, add a section [feeds.{feed}]."
    )


def partner_of(path: str, settings: Settings) -> str | None:
    """Returns a data file's manifest, or a manifest's data file, if the feed uses manifests."""
    feed = settings.feeds.get(place_of(path, settings).feed or "")
    if not (suffix := feed and feed.control and feed.control.manifest):
        return None
    return path.removesuffix(suffix) if path.endswith(suffix) else path + suffix


def is_temporary(path: str) -> bool:
    """Returns whether the path is an upload in progress or a tool's own file. Neither is ever read."""
    return _TEMPORARY.search(path) is not None
