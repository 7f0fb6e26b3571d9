"""Orders the pending files, and divides them into batches."""

from collections import defaultdict
from collections.abc import Mapping, Set
from itertools import accumulate

from novapay_assets.ingestion.reader.surveyed_file import SurveyedFile
from novapay_assets.lake.engine.frames import Row

# A backlog is divided between files, into batches of at most this many records. Each batch reads a month of
# scores, so larger batches are faster. One of this size needs about 4 GB of memory.
MAX_BATCH_RECORDS = 1_000_000
# A single file with more records is split into batches of this size, which fills whole Parquet row groups.
PART_RECORDS = 2**19
# Files of the other folders are never split, since their records belong together, as in a bank statement or a
# sheet of decisions.
_SPLITTABLE_FOLDERS = ("transactions", "customers", "labels")


def ordered_groups(
    files: list[SurveyedFile], prerequisites: Mapping[str, Set[str]]
) -> list[list[SurveyedFile]]:
    """Divides the files into groups that must not share a batch, and puts the groups and files in order.

    A batch applies its decisions before it books its transactions. So a decisions file starts a new group if
    one of its `prerequisites` is in the current group. A file that closes a period ends its group.
    """
    # The storage's own timestamp is used, since a copied file can keep the time of a sender's fast clock.
    arrivals = {file.entry.path: file.entry.changed_at for file in files}
    for decisions, paths in prerequisites.items():
        arrivals |= {path: min(arrivals[path], arrivals[decisions]) for path in paths}

    def sort_key(file: SurveyedFile) -> tuple[float, bool, bool, str]:
        path = file.entry.path
        return arrivals[path], file.decided.closes, bool(prerequisites.get(path)), path

    groups: list[set[str]] = [set()]
    for file in sorted(files, key=sort_key):
        if not groups[-1].isdisjoint(prerequisites.get(file.entry.path, ())):
            groups.append(set())
        groups[-1].add(file.entry.path)
        if file.decided.closes:
            groups.append(set())
    group_of = {path: index for index, group in enumerate(groups) for path in group}
    grouped: list[list[SurveyedFile]] = [[] for _ in groups]
    for file in files:
        grouped[group_of[file.entry.path]].append(file)
    return [sorted(_interleave_feeds(each), key=lambda file: file.decided.closes) for each in grouped if each]


def _interleave_feeds(files: list[SurveyedFile]) -> list[SurveyedFile]:
    """Returns the files of the other folders first, and then the feeds' files, interleaved.

    Each feed keeps its own order, and all feeds advance through their records at the same relative pace. If
    they were ingested one after another, a year of the first feed would be scored without the others'
    payments.
    """
    reference: list[SurveyedFile] = []
    feeds: defaultdict[str | None, list[SurveyedFile]] = defaultdict(list)
    for file in files:
        (feeds[file.place.feed] if file.place.kind == "transactions" else reference).append(file)
    by_progress: list[tuple[float, SurveyedFile]] = []
    for feed_files in feeds.values():
        before = list(accumulate((file.new_records for file in feed_files), initial=0))
        by_progress += [
            (done / (before[-1] or 1), file) for done, file in zip(before, feed_files, strict=False)
        ]
    return reference + [file for _, file in sorted(by_progress, key=lambda pair: pair[0])]


def first_batch(files: list[SurveyedFile]) -> list[SurveyedFile]:
    """Returns the leading files that fit into one batch."""
    records = 0
    for count, file in enumerate(files):
        # A file that has grown may still have to be read from its start. So a file that is large enough to be
        # split counts with all its records, and gets a batch to itself.
        size = file.records if file.records > MAX_BATCH_RECORDS else file.new_records
        if records and size and records + size > MAX_BATCH_RECORDS:
            return files[:count]
        records += size
    return files


def split_large_file(rows: list[Row]) -> list[list[Row]]:
    """Returns the rows of `files` for each batch: one list, unless a single file is too large for a batch.

    Such a file gets one row for each part, as if it had grown from one batch to the next.
    """
    with_records = [row for row in rows if row["records"]]
    if (
        len(with_records) != 1
        or with_records[0]["records"] <= MAX_BATCH_RECORDS
        or with_records[0]["kind"] not in _SPLITTABLE_FOLDERS
    ):
        return [rows]
    (large,) = with_records
    only_in_first_part: Row = {"new_fields": [], "taken_back": 0, "takes_back": [], "voids": []}
    first = [row | {"records": PART_RECORDS} if row is large else row for row in rows]
    later = (
        large
        | only_in_first_part
        | {"records": min(PART_RECORDS, large["records"] - done)}
        | {"records_before": (large["records_before"] or 0) + done}
        for done in range(PART_RECORDS, large["records"], PART_RECORDS)
    )
    return [first, *([row] for row in later)]
