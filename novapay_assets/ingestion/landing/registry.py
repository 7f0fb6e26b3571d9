"""Which files in landing are new, and what each turned out to be. It needs no engine."""

import hashlib
import json
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Container, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import compress, starmap
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets import __version__
from novapay_assets.folders import KINDS
from novapay_assets.ingestion.landing import deliveries, masked_paths, voids
from novapay_assets.ingestion.landing.deliveries import STATING, Ingested
from novapay_assets.ingestion.landing.growth import Earlier
from novapay_assets.ingestion.landing.paths import Place, is_temporary, partner_of, place_of
from novapay_assets.ingestion.reader.source import card_key
from novapay_assets.ingestion.reader.survey import SurveyedFile
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.schema import TEXT
from novapay_assets.lake.storage.folders import OWN, Entry, Folder, modified_ns
from novapay_assets.lake.store import Filter, of_batches
from novapay_assets.lake.tables import FILES
from novapay_assets.settings import Settings

# A file and its manifest never arrive at the same instant. Past this, the one that came is refused.
PARTNER_WAIT_SECONDS = 15 * 60
# A file may have grown from one of the last few contents of its path, or from a recent file that was moved.
_OWN_TRIED, _RECENT_TRIED = 3, 100
_TOUCHED = f"{OWN}/touched.json"

log = logging.getLogger(__name__)


def tried_with(settings: Settings) -> str:
    """Changes when a refused file deserves another try."""
    return hashlib.sha256(f"{__version__} {bool(card_key())} {settings.stored()}".encode()).hexdigest()[:12]


class PendingFiles(NamedTuple):
    """The files in landing that are not simply done with."""

    # Those that may hold something new, reference files first.
    waiting: list[Entry]
    # The paths of those that wait for their manifest, and of manifests that wait for their file.
    unpaired: list[str]
    # The paths of those that were refused when they were last read.
    refused: list[str]
    # The paths of all the files in landing.
    listed: Collection[str]


class _Last(NamedTuple):
    stamp: str
    status: str
    tried_with: str
    sha256: str | None
    size: int | None


def _lasts(rows: pa.Table) -> list[_Last | None]:
    return [_Last(**row) if row["status"] else None for row in rows.to_pylist()]


class FileRegistry:
    """The committed rows of `files`."""

    def __init__(self, commit_log: CommitLog, settings: Settings, settings_saved_at: float = 0) -> None:
        self._commit_log, self._lake, self._settings = commit_log, commit_log.lake, settings
        self._saved_at = settings_saved_at
        self._tried_with = tried_with(settings)

    @cached_property
    def _touched(self) -> dict[str, str]:
        """By path, the stamps of files that were only touched. These make no batch, so `files` lacks them.

        It is more than a cache: when such a file is moved, only its new stamp shows that it is the same.
        """
        try:
            return json.loads(self._lake.folder.read(_TOUCHED))
        except (FileNotFoundError, ValueError):
            return {}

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
        if not (unsafe := masked_paths.with_cards(listed)):
            return listed
        # A file that the registry has under its own path keeps it, or it would be taken for a new one.
        entries = [
            Entry(*listed.pop(path))
            for path, last in zip(unsafe, _lasts(self._last_rows(unsafe)), strict=True)
            if not (last and last.status != "refused" and last.size == Entry(*listed[path]).size)
        ]
        masked = self._newest_first.filter(pc.match_substring(pc.field("path"), "*")).to_pylist()
        stamps = {row["path"]: row["stamp"] for row in reversed(masked) if row["path"] not in listed}
        return listed | {
            entry.path: (*entry,) for entry in masked_paths.renamed(entries, stamps, taken=listed)
        }

    def _is_unchanged(self, entry: Entry, last: _Last | None) -> bool:
        return last is not None and entry.stamp in (last.stamp, self._touched.get(entry.path))

    def waiting(self, landing: Folder) -> list[Entry]:
        return self.sort_out(landing).waiting

    def sort_out(self, landing: Folder) -> PendingFiles:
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
        return PendingFiles(
            waiting=[entry for entry in entries if not self._waits_for_partner(entry, stamps)],
            unpaired=unpaired,
            refused=[entry.path for entry, last in pairs if last and last.status == "refused"],
            listed=listed,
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

    def earlier(self, files: PendingFiles) -> dict[str | None, list[Earlier]]:
        """What each waiting file may have grown from, by its path. Those under None count for any path."""
        columns = [*voids.COLUMNS, "status", "size", "stamp", "records_before", "voids"]
        rows = self._committed(columns).sort_by([("batch", "descending")])
        waiting = {entry.path for entry in files.waiting}
        has_records = (pc.field("records") > 0) | pc.field("records_before").is_valid()
        contents = rows.filter((pc.field("status") == "ingested") & has_records)
        own = rows.filter(pc.field("path").isin(pa.array(waiting, TEXT)) & (pc.field("status") != "refused"))
        # A duplicate's path has the content of its original.
        originals = contents.take(pc.index_in(own["sha256"], contents["sha256"]))
        by_path: defaultdict[str | None, dict[str, Row]] = defaultdict(dict)
        for path, row in zip(own["path"].to_pylist(), originals.to_pylist(), strict=True):
            if row["sha256"] and len(by_path[path]) < _OWN_TRIED:
                by_path[path].setdefault(row["file_id"], row)
        void = set(pc.list_flatten(rows["voids"]).to_pylist())
        recent = list(
            {row["file_id"]: row for row in contents.slice(0, _RECENT_TRIED).to_pylist()[::-1]}.values()
        )
        for row, last in zip(recent, _lasts(self._last_rows(row["path"] for row in recent)), strict=True):
            is_still_there = row["path"] in files.listed and last and last.sha256 == row["sha256"]
            if (row["path"] in waiting or not is_still_there) and row["file_id"] not in void:
                by_path[None][row["file_id"]] = row
        return {
            path: [
                Earlier(row["size"], row["sha256"], Place(row["kind"], row["feed"]))
                for row in last_rows.values()
                if row["size"]
            ]
            for path, last_rows in by_path.items()
        }

    def with_pasts(self, found: list[SurveyedFile], listed: Container[str]) -> list[SurveyedFile]:
        """Marks the files whose bytes were taken before: at their path, or at one that they were moved from.

        A file that is moved on a local disk keeps its modification time.
        """
        taken = self._newest_first.filter(pc.field("status") != "refused")
        at_path = taken.take(pc.index_in(pa.array([file.entry.path for file in found], TEXT), taken["path"]))
        alike = taken.filter(pc.field("sha256").isin(pa.array([file.sha256 for file in found], TEXT)))
        gone = {
            (row["sha256"], modified_ns(stamp)): row["path"]
            for row in alike.to_pylist()
            if row["path"] not in listed
            for stamp in (row["stamp"], self._touched.get(row["path"], row["stamp"]))
        }

        def marked(file: SurveyedFile, before: Row) -> SurveyedFile:
            left = gone.get((file.sha256, modified := modified_ns(file.entry.stamp)))
            stamp = before["stamp"] if file.sha256 and before["sha256"] == file.sha256 else None
            return replace(
                file, moved_from=left if modified else None, may_have_moved=bool(left), earlier_stamp=stamp
            )

        return list(map(marked, found, at_path.to_pylist())) if len(alike) else found

    def without_touched(self, found: list[SurveyedFile]) -> list[SurveyedFile]:
        """Leaves out the files that have the content that their path last had, and nothing to add by it."""

        def is_same(file: SurveyedFile, last: _Last | None) -> bool:
            same = last and file.sha256 and last.sha256 == file.sha256
            return bool(last and same and not self._is_due_again(last, file.partner_stamp))

        lasts = _lasts(self._last_rows(file.entry.path for file in found))
        if not (same := [pair for pair in zip(found, lasts, strict=True) if is_same(*pair)]):
            return found
        known = self._ingested(found)
        for file in found:
            if file.decided.voids and not file.earlier_stamp:
                known.enter(file)

        touched = {}
        for file, last in same:
            if known.outcome(file)["status"] == (
                "refused" if last and last.status == "refused" else "duplicate"
            ):
                touched[file.entry.path] = file.entry.stamp
                if known.is_void((file.place.kind, file.sha256)) and known.was_written_again(file):
                    log.info(
                        "%s was voided, and is left alone. To book it again, land it under a new name.",
                        file.entry.path,
                    )
        if touched:
            self._touched.update(touched)
            self._lake.folder.write(_TOUCHED, json.dumps(self._touched).encode())
        return [file for file in found if file.entry.path not in touched]

    def _ingested(self, files: list[SurveyedFile]) -> Ingested:
        """As much of what has been ingested as bears on these files: a year can have a million."""
        rows = self._committed(list(deliveries.COLUMNS), ("status", "!=", "refused"))
        if not any(file.decided.voids for file in files):
            hashes = pa.array([each for file in files for each in (file.sha256, *file.begins_with)], TEXT)
            file_ids = rows.filter(pc.field("sha256").isin(hashes))["file_id"].drop_null()
            bears = (
                pc.field("file_id").isin(file_ids.combine_chunks())
                | (pc.list_value_length(pc.field("voids")) > 0)
                | (pc.list_value_length(pc.field("new_fields")) > 0)
            )
            for kind in STATING:
                its = (pc.field("kind") == kind) & (pc.field("status") == "ingested")
                bears |= its & (pc.field("batch") == pc.max(rows.filter(its)["batch"]))
            rows = rows.filter(bears)
        return Ingested(self._commit_log, self._settings, self._saved_at, rows.to_pylist())

    def enter_all(self, files: list[SurveyedFile]) -> list[Row]:
        """The rows of `files` for the next batch, less their arrival. Nothing is stored."""

        def turn(file: SurveyedFile) -> tuple[bool, bool, bool, float]:
            """Decisions apply first. Of equal files in two feeds, that which grew or came first counts."""
            if file.place.kind != "transactions":
                return file.place.kind != "decisions", False, False, 0
            return True, bool(file.refusal), not file.growth, file.entry.changed_at

        known = self._ingested(files)
        rows = {file.entry.key: known.enter(file) for file in sorted(files, key=turn)}
        return [
            rows[file.entry.key] | {"tried_with": self._tried_with + file.partner_stamp} for file in files
        ]
