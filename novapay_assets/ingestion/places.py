"""What a path in landing says of its file: its folder, its feed, and whether it is still being delivered."""

import re
from typing import NamedTuple

from novapay_assets.folders import KINDS
from novapay_assets.settings import Kind, Settings

# A dot alone does not make a file's name temporary: `.march.csv` is read. A hidden folder is a tool's.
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
_DATE_PART = rf"(\d|{_MONTHS}|[-_.,:+ TZWQ])"
# A folder that changes with the date is no feed: tomorrow's resend would be booked twice. A bare number
# may be a provider's, unless it reads as a year or a date.
_NO_FEED = re.compile(
    rf""".*=.* | (?=.*\d\d)(?=.*\D){_DATE_PART}{{5,40}}
    | (19|20)\d\d(\d\d){{0,5}} | [0-3]\d[0-3]\d((19|20)?\d\d)""",
    re.IGNORECASE | re.VERBOSE,
)


class Place(NamedTuple):
    """What a file's path says of it."""

    kind: Kind | None
    feed: str | None


def place_of(path: str) -> Place:
    *folders, _ = path.split("/")
    kind = next((kind for kind in KINDS if folders and folders[0].lower() == kind), None)
    if kind != "transactions":
        return Place(kind, None)
    return Place(kind, folders[1] if len(folders) > 1 and not _NO_FEED.fullmatch(folders[1]) else "default")


def partner_of(path: str, settings: Settings) -> str | None:
    """In a feed that has manifests: a data file's manifest, or a manifest's data file."""
    feed = settings.feeds.get(place_of(path).feed or "")
    if not (suffix := feed and feed.control and feed.control.manifest):
        return None
    return path.removesuffix(suffix) if path.endswith(suffix) else path + suffix


def is_temporary(path: str) -> bool:
    return _TEMPORARY.search(path) is not None
