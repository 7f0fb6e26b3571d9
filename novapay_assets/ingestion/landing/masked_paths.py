"""Masks card numbers in file paths, before the paths are stored or shown."""

from collections.abc import Container, Iterable, Mapping
from itertools import count

import pyarrow as pa

from novapay_assets.ingestion.cards import detection
from novapay_assets.ingestion.landing.paths import place_of
from novapay_assets.ingestion.values.texts import distinct_matches
from novapay_assets.lake.schema import TEXT
from novapay_assets.lake.storage.folders import Entry


def masked(path: str) -> str:
    """Returns the path with its card numbers masked.

    A feed's folder is left as it is, since the feed's name is part of each transaction's identity.
    """
    safe = "/".join(
        detection.mask_text(name) if detection.shows_card(name) else name for name in path.split("/")
    )
    if safe == path or place_of(safe) == place_of(path):
        return safe
    return "/".join([*path.split("/")[:2], *safe.split("/")[2:]])


def with_cards(paths: Iterable[str]) -> list[str]:
    """Returns the paths that masking would change."""
    return [
        path for path in distinct_matches(pa.array(paths, TEXT), detection.MAYBE_CARD) if masked(path) != path
    ]


def with_masked_paths(
    entries: Iterable[Entry], stamps: Mapping[str, str], taken: Container[str]
) -> list[Entry]:
    """Gives each file its masked path, numbered where two would be the same: `a.csv`, `a.csv (2)`.

    `stamps` has the latest stamp of each masked path in the file registry. A registered file keeps its
    number, and no path in `taken` is used.
    """
    stored: dict[tuple[str, str], list[str]] = {}
    for path, stamp in sorted(stamps.items(), reverse=True):
        stem, _, number = path.rpartition(" (")
        stored.setdefault((stem if number[:-1].isdecimal() else path, stamp), []).append(path)
    named: dict[str, Entry] = {}
    new: dict[str, list[Entry]] = {}
    for entry in sorted(entries):
        path = masked(entry.path)
        if known := stored.get((path, entry.stamp)):
            named[known.pop()] = entry
        else:
            new.setdefault(path, []).append(entry)
    for path, alike in new.items():
        numbered = (f"{path} ({number})" if number > 1 else path for number in count(1))
        free = (each for each in numbered if each not in named and each not in taken)
        named |= dict(zip(free, alike, strict=False))
    return [entry._replace(alias=path) for path, entry in named.items()]
