"""Which files in landing are new, and what each turned out to be. It needs no engine."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, starmap
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets import __version__
from novapay_assets.folders import FOLDERS, KINDS
from novapay_assets.ingestion import cards, names, voids
from novapay_assets.ingestion.places import Place, is_temporary, partner_of, place_of
from novapay_assets.ingestion.source import card_key
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.schema import TEXT
from novapay_assets.lake.storage import Entry, Folder
from novapay_assets.lake.store import Filter, of_batches
from novapay_assets.lake.tables import FILES
from novapay_assets.settings import Settings

# Content that comes back after another snapshot is a change back, not a resend.
_SNAPSHOTS = [kind for kind, folder in FOLDERS.items() if folder.is_snapshot]
# A file and its manifest never arrive at the same instant. Past this, the one that came is refused.
PARTNER_WAIT_SECONDS = 15 * 60


def tried_with(settings: Settings) -> str:
    """Changes when a refused file deserves another try."""
    return hashlib.sha256(f"{__version__} {bool(card_key())} {settings.stored()}".encode()).hexdigest()[:12]


@dataclass(frozen=True)
class SurveyedFile:
    """A file, as an executor read it."""

    entry: Entry
    sha256: str | None = None
    refusal: str | None = None
    records: int = 0
    reading: str | None = None
    field_names: tuple[str, ...] = ()
    unplaced: tuple[str, ...] = ()
    # That of its manifest or data file, if it has one: a change there earns a refused file another try.
    partner_stamp: str = ""
    # The files that its decisions name, to void them.
    voids: tuple[str, ...] = ()
    # Whether one of its decisions is a close.
    closes: bool = False


class Unsettled(NamedTuple):
    """The files in landing that are not simply done with."""

    # Those that may hold something new, reference files first.
    waiting: list[Entry]
    # The paths of those that wait for their manifest, and of manifests that wait for their file.
    unpaired: list[str]
    # The paths of those that were refused when they were last read.
    refused: list[str]


class _Last(NamedTuple):
    stamp: str
    status: str
    tried_with: str
    sha256: str | None


def _lasts(rows: pa.Table) -> list[_Last | None]:
    return [_Last(**row) if row["status"] else None for row in rows.to_pylist()]


class Ledger:
    """The committed rows of `files`."""

    def __init__(self, commit_log: CommitLog, settings: Settings) -> None:
        self._commit_log, self._lake, self._settings = commit_log, commit_log.lake, settings
        self._tried_with = tried_with(settings)
        # Stamps of files that were only touched. These make no batch, so `files` cannot hold them.
        self._touched: dict[str, str] = self._lake.cached_state("touched")

    def _committed(self, columns: list[str], *filters: Filter) -> pa.Table:
        return self._lake.arrow(FILES, columns, [*of_batches(0, self._commit_log.cursor("bronze")), *filters])

    @cached_property
    def _newest_first(self) -> pa.Table:
        """As they stood before this ledger entered anything."""
        return self._committed(["path", "batch", *_Last._fields]).sort_by([("batch", "descending")])

    def _last_rows(self, paths: Iterable[str]) -> pa.Table:
        """Each path's last row, in the order given; nulls for one that has none."""
        rows = self._newest_first
        return rows.select(_Last._fields).take(pc.index_in(pa.array(paths, TEXT), rows["path"]))

    def listing(self, landing: Folder) -> dict[str, tuple[Any, ...]]:
        """The fields of each file's `Entry`, by the path that it has in the ledger."""
        # As plain tuples, which Python's collector does not go through again and again.
        listed = {entry.path: (*entry,) for entry in landing.list()}
        if not (unsafe := names.with_cards(listed)):
            return listed
        # Format 1 stored such a path as it came. Under another, the file would be taken for a new one.
        entries = [
            Entry(*listed.pop(path))
            for path, last in zip(unsafe, _lasts(self._last_rows(unsafe)), strict=True)
            if not (last and last.status != "refused" and self._is_unchanged(Entry(*listed[path]), last))
        ]
        masked = self._newest_first.filter(pc.match_substring(pc.field("path"), "*")).to_pylist()
        stamps = {row["path"]: row["stamp"] for row in reversed(masked) if row["path"] not in listed}
        return listed | {entry.path: (*entry,) for entry in names.renamed(entries, stamps, taken=listed)}

    def _is_unchanged(self, entry: Entry, last: _Last | None) -> bool:
        return last is not None and entry.stamp in (last.stamp, self._touched.get(entry.path))

    def waiting(self, landing: Folder) -> list[Entry]:
        return self.sort_out(landing).waiting

    def sort_out(self, landing: Folder) -> Unsettled:
        listed = self.listing(landing)
        stamps = {key: stamp for key, _, stamp, *_ in listed.values()}
        rows = self._last_rows(listed)
        # Nearly all are as they were when ingested, and Arrow sifts those out at once.
        changed = pc.not_equal(rows["stamp"], pa.array(stamps.values(), TEXT))
        unsettled = pc.or_(changed, pc.equal(rows["status"], "refused")).fill_null(True)
        looked_at = starmap(Entry, compress(listed.values(), unsettled.to_numpy()))
        pairs = list(zip(looked_at, _lasts(rows.filter(unsettled)), strict=True))
        entries = [entry for entry, last in pairs if self._may_be_new(entry, last, stamps)]
        rank = {kind: index for index, kind in enumerate(KINDS)}
        entries.sort(key=lambda entry: (rank.get(place_of(entry.path).kind or "fx"), entry.path))
        unpaired = [entry.path for entry in entries if self._waits_for_partner(entry, stamps)]
        return Unsettled(
            waiting=[entry for entry in entries if not self._waits_for_partner(entry, stamps)],
            unpaired=unpaired,
            refused=[entry.path for entry, last in pairs if last and last.status == "refused"],
        )

    def _waits_for_partner(self, entry: Entry, stamps: dict[str, str]) -> bool:
        partner = partner_of(entry.key, self._settings)
        is_young = abs(time.time() - entry.changed_at) < PARTNER_WAIT_SECONDS
        return bool(partner) and partner not in stamps and is_young

    def _may_be_new(self, entry: Entry, last: _Last | None, stamps: dict[str, str]) -> bool:
        unchanged = self._is_unchanged(entry, last)
        if last and unchanged and last.status != "refused":
            return False
        partner = partner_of(entry.key, self._settings)
        stamp = stamps.get(partner, "") if partner else ""
        if last and unchanged and not self._is_due_again(last, stamp):
            return False
        return not is_temporary(entry.key)

    def _is_due_again(self, last: _Last, partner_stamp: str) -> bool:
        return last.status == "refused" and last.tried_with != self._tried_with + partner_stamp

    def without_touched(self, found: list[SurveyedFile]) -> list[SurveyedFile]:
        """Leaves out, for good, the files that still have the content that their path had."""

        def is_touched(file: SurveyedFile, last: _Last | None) -> bool:
            same = last and file.sha256 and last.sha256 == file.sha256
            return bool(last and same and not self._is_due_again(last, file.partner_stamp))

        lasts = _lasts(self._last_rows(file.entry.path for file in found))
        if not (same := list(compress(found, map(is_touched, found, lasts)))):
            return found
        contents = self._contents(found)
        freed = contents.gone_back(same)
        for file in found:
            if file.voids:
                contents.add(self._row(file, contents))
        freed |= contents.void()
        if touched := {
            file.entry.path: file.entry.stamp
            for file in same
            if (place_of(file.entry.path), file.sha256) not in freed
        }:
            self._touched |= touched
            self._lake.keep_state("touched", self._touched)
        return [file for file in found if file.entry.path not in touched]

    def _contents(self, files: list[SurveyedFile]) -> "_Contents":
        """As much of what has been ingested as bears on these files: a year can have a million."""
        rows = self._committed([*voids.COLUMNS, "status", "new_fields", "voids"], ("status", "=", "ingested"))
        if not any(file.voids for file in files):
            bears = (
                pc.field("sha256").isin(pa.array([file.sha256 for file in files], TEXT))
                | pc.field("file_id").isin(pc.list_flatten(rows["voids"]).combine_chunks())
                | (pc.list_value_length(pc.field("voids")) > 0)
                | (pc.list_value_length(pc.field("new_fields")) > 0)
            )
            for kind in _SNAPSHOTS:
                latest = pc.max(rows["batch"].filter(pc.equal(rows["kind"], kind)))
                bears |= (pc.field("kind") == kind) & (pc.field("batch") == latest)
            rows = rows.filter(bears)
        contents = _Contents()
        for row in sorted(rows.to_pylist(), key=lambda row: (row["batch"], not row["voids"], row["path"])):
            contents.add(row)
        return contents

    def enter_all(self, files: list[SurveyedFile]) -> list[dict[str, Any]]:
        """The rows of `files` for the next batch, less their arrival."""
        contents, rows = self._contents(files), {}
        # Decisions apply before their batch's transactions.
        for file in sorted(files, key=lambda file: place_of(file.entry.path).kind != "decisions"):
            rows[file.entry.key] = self._row(file, contents)
            contents.add(rows[file.entry.key])
        return [rows[file.entry.key] for file in files]

    def _row(self, file: SurveyedFile, contents: "_Contents") -> dict[str, Any]:
        place = place_of(file.entry.path)
        row: dict[str, Any] = {
            **place._asdict(),
            "path": file.entry.path,
            "sha256": file.sha256,
            "stamp": file.entry.stamp,
            "tried_with": self._tried_with + file.partner_stamp,
            "records": 0,
        }
        if original := contents.original_of(place, file.sha256):
            return row | {"status": "duplicate", "reason": f"the same content as {names.masked(original)}"}
        if file.refusal:
            return row | {"status": "refused", "reason": cards.mask_text(file.refusal)}
        identity = f"{place.kind}/{place.feed}/{file.sha256}/{contents.times[place, file.sha256]}"
        return row | {
            "status": "ingested",
            "records": file.records,
            "file_id": hashlib.sha256(identity.encode()).hexdigest()[:16],
            "reading": file.reading,
            "field_names": list(file.field_names),
            "new_fields": [name for name in file.unplaced if name not in contents.fields[place]],
            "voids": contents.named(file.voids),
        }


class _Contents:
    """What has been ingested, by kind and feed."""

    def __init__(self) -> None:
        self.paths: defaultdict[Place, dict[str | None, str]] = defaultdict(dict)
        self.times: Counter[tuple[Place, str | None]] = Counter()
        self.fields: defaultdict[Place, set[str]] = defaultdict(set)
        self.unvoided: dict[str, voids.File] = {}
        self.voided: set[tuple[Place, str | None]] = set()

    def named(self, given: tuple[str, ...]) -> list[str]:
        """The ids of the files that these voids apply to."""
        ids: list[str] = []
        for name in given:
            with suppress(voids.NoSuchFile):
                left = (file for id, file in self.unvoided.items() if id not in ids)
                ids.append(voids.find(left, name)["file_id"])
        return ids

    def add(self, row: dict[str, Any]) -> None:
        if row["status"] != "ingested":
            return
        for file in map(self.unvoided.pop, row["voids"]):
            self.voided.add((home := Place(file["kind"], file["feed"]), file["sha256"]))
            del self.paths[home][file["sha256"]]
        self.unvoided[row["file_id"]] = row
        place = Place(row["kind"], row["feed"])
        if place.kind in _SNAPSHOTS:
            self.paths[place].clear()
        self.paths[place][row["sha256"]] = row["path"]
        self.times[place, row["sha256"]] += 1
        self.fields[place].update(row["new_fields"])

    def original_of(self, place: Place, sha256: str | None) -> str | None:
        return self.paths[place].get(sha256)

    def void(self) -> set[tuple[Place, str | None]]:
        """The contents that no file stands for any more. Landed again, they are new."""
        return {content for content in self.voided if not self.original_of(*content)}

    def gone_back(self, rewritten: list[SurveyedFile]) -> set[tuple[Place, str | None]]:
        """Earlier snapshots that were written again. If the latest was too, the folder was merely copied."""
        contents = {
            (place, file.sha256)
            for file in rewritten
            if (place := place_of(file.entry.path)).kind in _SNAPSHOTS and not file.refusal
        }
        copied = {place for place, sha256 in contents if self.original_of(place, sha256)}
        return {content for content in contents if content[0] not in copied}
