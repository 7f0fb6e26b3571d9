"""What has been ingested, and so what each further file is: new, a duplicate, or more of an earlier one."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress

import pyarrow.compute as pc

from novapay_assets.folders import FOLDERS, KINDS
from novapay_assets.ingestion.cards import detection
from novapay_assets.ingestion.landing import masked_paths, voids
from novapay_assets.ingestion.landing.paths import Place
from novapay_assets.ingestion.reader.survey import SurveyedFile
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.storage.folders import modified_ns
from novapay_assets.lake.store import Filter
from novapay_assets.lake.tables import FILES
from novapay_assets.settings import Settings

# In these folders, content that comes back after another file is a change back, and no resend.
STATING = [kind for kind, folder in FOLDERS.items() if folder.states_values]
_SNAPSHOTS = [kind for kind, folder in FOLDERS.items() if folder.is_snapshot]
# What is needed of a row of `files`.
COLUMNS = (*voids.COLUMNS, "status", "new_fields", "voids", "records_before", "arrived_at")

# An arrival is stored to the microsecond.
_EQUAL_SECONDS = 1e-6

# A landing folder, and a hash.
Content = tuple[str | None, str | None]


def _content(row: Row) -> Content:
    return row["kind"], row["sha256"]


class Ingested:
    """Rows of `files`, added in the order in which they took effect. A file that grew has several."""

    def __init__(
        self, commit_log: CommitLog, settings: Settings, saved_at: float, rows: Iterable[Row]
    ) -> None:
        self._commit_log, self._settings, self._saved_at = commit_log, settings, saved_at
        # By file_id, when the decision arrived that voided it.
        self._voided_at: dict[str, float] = {}
        # By file_id, the rows of each file that is not void.
        self._standing: dict[str, list[Row]] = {}
        # Each time that a content was ingested, void or not.
        self._uses: defaultdict[Content, list[Row]] = defaultdict(list)
        self._times: Counter[tuple[Place, str | None]] = Counter()
        self._last_stated: dict[str, Row] = {}
        self._fields: defaultdict[Place, set[str]] = defaultdict(set)
        for row in sorted(rows, key=lambda row: (row["batch"], not row["voids"], row["path"])):
            self._add(row)

    def _add(self, row: Row) -> None:
        for file_id in row["voids"] or ():
            self._standing.pop(file_id, None)
            # A void that is still waiting sets no time: the file may have been written along with it.
            self._voided_at[file_id] = row["arrived_at"].timestamp() if "arrived_at" in row else 0
        if row["status"] == "ingested":
            place = Place(row["kind"], row["feed"])
            self._standing.setdefault(row["file_id"], []).append(row)
            uses = self._uses[_content(row)]
            # A file that was cut into batches is one use of its content, for which its last row stands.
            if uses and uses[-1]["file_id"] == row["file_id"]:
                uses.pop()
            else:
                self._times[place, row["sha256"]] += 1
            uses.append(row)
            self._fields[place].update(row["new_fields"])
            if row["kind"] in STATING:
                self._last_stated[row["kind"]] = row

    def original_of(self, content: Content, outdated_in: Container[str] = STATING) -> Row | None:
        """In whichever feed. A file that is in none of landing's folders can repeat one of any.

        In the folders `outdated_in`, only the last file counts.
        """

        def stands(row: Row) -> bool:
            is_outdated = row["kind"] in outdated_in and self._last_stated[row["kind"]] is not row
            return row["file_id"] in self._standing and not is_outdated

        kinds = [content[0]] if content[0] else KINDS
        uses = (row for kind in kinds for row in self._uses.get((kind, content[1]), ()))
        return next(filter(stands, uses), None)

    def is_void(self, content: Content) -> bool:
        """Whether no file stands for it any more."""
        uses = self._uses.get(content, ())
        return bool(uses) and not any(row["file_id"] in self._standing for row in uses)

    def _is_last_of_its_file(self, row: Row) -> bool:
        return self._standing.get(row["file_id"], [None])[-1] is row

    def _voided_by(self, given: Iterable[str]) -> list[str]:
        ids: list[str] = []
        for name in given:
            with suppress(voids.NoSuchFile):
                left = (row for id, rows in self._standing.items() if id not in ids for row in rows)
                ids.append(voids.find(left, name)["file_id"])
        return ids

    def _stored_records(self, file_id: str, first_line: int) -> list[Row]:
        """The positions of a file's records from a line on, as ranges."""
        rows = self._standing[file_id]
        where: list[Filter] = [
            ("batch", "in", sorted({row["batch"] for row in rows})),
            ("_file", "in", sorted({row["path"] for row in rows})),
            ("_line", ">=", first_line),
        ]
        found = self._commit_log.lake.arrow(BRONZE, ["batch", "record_id", "position"], where)
        own = found.filter(pc.starts_with(found["record_id"], f"{file_id}-"))
        ranges = own.group_by("batch").aggregate([("position", "min"), ("position", "max")]).sort_by("batch")
        return [
            {"file_id": file_id, "first": each["position_min"], "last": each["position_max"]}
            for each in ranges.to_pylist()
        ]

    def _is_needless(self, part: Row, whole: Row) -> bool:
        """Whether `part` was an upload, caught halfway, of a file that the lake already had as `whole`."""
        if part["file_id"] == whole["file_id"] or part["kind"] in (*_SNAPSHOTS, "decisions"):
            return False
        began = self._standing[part["file_id"]][0]
        if whole["feed"] != began["feed"]:
            return whole["batch"] <= began["batch"]
        return (whole["batch"], whole["path"]) < (began["batch"], began["path"])

    def _retracted(self, file: SurveyedFile, whole: Row | None) -> Row:
        """The earlier records that this file shows to have been cut, or needless."""
        ranges, voided = [], []
        for sha256 in file.begins_with:
            for part in filter(self._is_last_of_its_file, self._uses[file.place.kind, sha256]):
                if whole and self._is_needless(part, whole):
                    ranges += self._stored_records(part["file_id"], 0)
                    voided.append(part["file_id"])
                elif file.growth and file.growth.was_cut and file.growth.grown_from == sha256:
                    ranges += self._stored_records(part["file_id"], file.growth.first_line)
        count = sum(each["last"] - each["first"] + 1 for each in ranges)
        return {"takes_back": ranges, "taken_back": count, "voids": voided}

    def _is_read_alike(self, row: Row) -> bool:
        return self._settings.reads_like(self._commit_log.batch(row["batch"]).config, row["feed"])

    def _grown_from(self, file: SurveyedFile) -> Row | None:
        """The earlier content that the file is read on from. None if it is read from its start."""
        if not file.growth or self.is_void((file.place.kind, file.sha256)):
            return None
        content = file.place.kind, file.growth.grown_from
        if earlier := self.original_of(content, outdated_in=_SNAPSHOTS):
            return earlier
        # A void stands while its file grows, unless the settings have since been mended.
        if file.place.kind == "transactions" and (earlier := next(reversed(self._uses[content]), None)):
            return earlier if self._is_read_alike(earlier) else None
        return None

    def _identity(self, file: SurveyedFile, earlier: Row | None) -> Row:
        """A file keeps its id as it grows, so that a decision on the file covers all of it."""
        if earlier and self._is_last_of_its_file(earlier):
            rows = self._standing[earlier["file_id"]]
            numbered = max((row["records_before"] or 0) + row["records"] for row in rows)
            return {"file_id": earlier["file_id"], "numbered": numbered, "part": len(rows) + 1}
        text = f"{file.place.kind}/{file.place.feed}/{file.sha256}/{self._times[file.place, file.sha256]}"
        return {"file_id": hashlib.sha256(text.encode()).hexdigest()[:16], "numbered": 0, "part": 1}

    def _only_moved(self, file: SurveyedFile) -> bool:
        """Whether it is a void file, or one of earlier values, that was only tidied away."""
        if not (file.moved_from and (uses := self._uses.get((file.place.kind, file.sha256)))):
            return False
        if file.place.kind != "transactions":
            return True
        feed, lake = file.place.feed or "", self._commit_log.lake
        if feed == uses[-1]["feed"]:
            return self._is_read_alike(uses[-1])
        in_use = lake.arrow(FILES, ["batch"], [("feed", "=", feed), ("records", ">", 0)]).num_rows
        return not (in_use or feed in self._settings.feeds)

    def _last_use(self, file: SurveyedFile) -> Row:
        return self._uses[file.place.kind, file.sha256][-1]

    def was_written_again(self, file: SurveyedFile) -> bool:
        """Whether a void file was written since its void. A new owner or a faithful copy is no writing."""
        modified = modified_ns(file.entry.stamp)
        is_changed = not modified or modified != modified_ns(file.earlier_stamp or "")
        return (
            is_changed
            and file.entry.written_at >= self._voided_at[self._last_use(file)["file_id"]] - _EQUAL_SECONDS
        )

    def _lands_again(self, file: SurveyedFile) -> bool:
        """Whether it is a void file that was written again after its feed's settings had changed."""
        if not (self.is_void((file.place.kind, file.sha256)) and self.was_written_again(file)):
            return False
        use = self._last_use(file)
        if use["feed"] != file.place.feed:
            return True

        def of_feed(settings: Settings) -> object:
            return settings.feed(use["feed"]), None if settings.feed(
                use["feed"]
            ).columns else settings.layouts

        then, last = self._commit_log.batch(use["batch"]), self._commit_log.last
        if of_feed(then.config) == of_feed(self._settings):
            return False
        # The settings may have been saved again since, for another reason.
        in_force = (
            [last.started_at.timestamp()] if last and of_feed(last.config) != of_feed(then.config) else []
        )
        return file.entry.written_at >= min([self._saved_at, *in_force])

    def _repeat(self, file: SurveyedFile, original: Row) -> Row:
        path = masked_paths.masked(original["path"])
        # The end of a halfway upload is entered, so that its beginning is taken back.
        is_known = file.earlier_stamp or file.may_have_moved or file.begins_with
        if file.place.kind and file.place.feed != original["feed"] and original["records"] and not is_known:
            reason = (
                f"it has the same bytes as {path}, which feed {original['feed']} has booked. If it is a "
                "stray copy, remove it. If that one is in the wrong feed, void it, and write this one again. "
                "If both feeds had these very sales, add an empty line to this one."
            )
            return {"status": "refused", "reason": reason}
        return {
            "status": "duplicate",
            "reason": f"the same content as {path}",
            **self._retracted(file, original),
        }

    def outcome(self, file: SurveyedFile) -> Row:
        """What would become of the file, if it were entered now."""
        original, earlier = self.original_of((file.place.kind, file.sha256)), self._grown_from(file)
        if original:
            return self._repeat(file, original)
        if file.earlier_stamp and not self._lands_again(file):
            return {"status": "duplicate", "reason": "the same content as its path had before"}
        if self._only_moved(file):
            return {"status": "duplicate", "reason": f"moved from {file.moved_from}"}
        if file.refusal:
            return {"status": "refused", "reason": detection.mask_text(file.refusal)}
        retracted = self._retracted(file, earlier)
        return {
            "status": "ingested",
            "records": file.new_records if earlier else file.records,
            "records_before": file.growth.records_before if earlier and file.growth else None,
            "reading": file.reading,
            "has_references": file.has_references,
            "field_names": list(file.field_names),
            "new_fields": [name for name in file.unplaced if name not in self._fields[file.place]],
            **self._identity(file, earlier),
            **retracted,
            "voids": retracted["voids"] + self._voided_by(file.decided.voids),
        }

    def enter(self, file: SurveyedFile) -> Row:
        """The file's row in the next batch, with its `part` of its file, and how far that is `numbered`."""
        row = {
            **file.place._asdict(),
            **{"path": file.entry.path, "sha256": file.sha256, "size": file.size, "stamp": file.entry.stamp},
            **{"batch": self._commit_log.cursor("bronze") + 1, "records": 0, "taken_back": 0, "voids": None},
            **self.outcome(file),
        }
        self._add(row)
        return row
