"""In which order waiting files are taken, and where a pass is cut into batches."""

from collections import defaultdict
from collections.abc import Mapping, Set
from itertools import accumulate

from novapay_assets.ingestion.reader.survey import SurveyedFile
from novapay_assets.lake.engine.frames import Row

# A backlog is cut between files. Each batch reads a month of scores, so larger batches are quicker. This size
# takes about 4 GB.
MAX_BATCH_RECORDS = 1_000_000
# A larger file is cut into batches of its own, of this size. It fills whole row groups of Parquet.
PART_RECORDS = 2**19
# The records of the other folders belong together: a bank's statement, or a sheet of decisions.
_CAN_BE_CUT = ("transactions", "customers", "labels")


def stretches(files: list[SurveyedFile], follows: Mapping[str, Set[str]]) -> list[list[SurveyedFile]]:
    """The files in groups that share no batch, each in the order in which it is taken.

    A batch's decisions apply before its transactions. So a file of decisions starts a new group if it
    `follows` a file of the current one. A close ends its group.
    """
    # By storage's own stamp, since a copy can keep the time of a sender whose clock is fast.
    arrivals = {file.entry.path: file.entry.changed_at for file in files}
    for decisions, paths in follows.items():
        arrivals |= {path: min(arrivals[path], arrivals[decisions]) for path in paths}

    def turn(file: SurveyedFile) -> tuple[float, bool, bool, str]:
        path = file.entry.path
        return arrivals[path], file.decided.closes, bool(follows.get(path)), path

    groups: list[set[str]] = [set()]
    for file in sorted(files, key=turn):
        if not groups[-1].isdisjoint(follows.get(file.entry.path, ())):
            groups.append(set())
        groups[-1].add(file.entry.path)
        if file.decided.closes:
            groups.append(set())
    number = {path: at for at, group in enumerate(groups) for path in group}
    grouped: list[list[SurveyedFile]] = [[] for _ in groups]
    for file in files:
        grouped[number[file.entry.path]].append(file)
    return [sorted(_feeds_abreast(group), key=lambda file: file.decided.closes) for group in grouped if group]


def _feeds_abreast(files: list[SurveyedFile]) -> list[SurveyedFile]:
    """Each feed's files in their order, and every feed the same share of the way through its records.

    Taken one feed after another, the first feed's year would be scored blind to the others' payments.
    """
    reference: list[SurveyedFile] = []
    feeds: defaultdict[str | None, list[SurveyedFile]] = defaultdict(list)
    for file in files:
        (feeds[file.place.feed] if file.place.kind == "transactions" else reference).append(file)
    turns: list[tuple[float, SurveyedFile]] = []
    for own in feeds.values():
        before = list(accumulate((file.new_records for file in own), initial=0))
        turns += [(done / (before[-1] or 1), file) for done, file in zip(before, own, strict=False)]
    return reference + [file for _, file in sorted(turns, key=lambda turn: turn[0])]


def first_batch(files: list[SurveyedFile]) -> list[SurveyedFile]:
    records = 0
    for count, file in enumerate(files):
        # A file that has grown may turn out to be read from its start. If it could be cut, it goes alone.
        most = file.records if file.records > MAX_BATCH_RECORDS else file.new_records
        if records and most and records + most > MAX_BATCH_RECORDS:
            return files[:count]
        records += most
    return files


def in_parts(rows: list[Row]) -> list[list[Row]]:
    """A batch's rows of `files`, by batch. A file that is too large for one is entered as if it had grown."""
    bringing = [row for row in rows if row["records"]]
    if (
        len(bringing) != 1
        or bringing[0]["records"] <= MAX_BATCH_RECORDS
        or bringing[0]["kind"] not in _CAN_BE_CUT
    ):
        return [rows]
    (large,) = bringing
    told_once: Row = {"new_fields": [], "taken_back": 0, "takes_back": [], "voids": []}
    first = [row | {"records": PART_RECORDS} if row is large else row for row in rows]
    later = (
        large
        | told_once
        | {"records": min(PART_RECORDS, large["records"] - done)}
        | {"records_before": (large["records_before"] or 0) + done}
        for done in range(PART_RECORDS, large["records"], PART_RECORDS)
    )
    return [first, *([row] for row in later)]
