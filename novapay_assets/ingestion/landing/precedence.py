"""Which waiting files a waiting decision must follow: those that bring the records that it names."""

import re
from collections.abc import Callable, Iterable, Mapping, Set

import pyarrow as pa

from novapay_assets.ingestion.landing import voids
from novapay_assets.ingestion.reader.survey import Decided, SurveyedFile
from novapay_assets.lake.engine.frames import Row

_RECORD_ID = re.compile(r"([0-9a-f]+)-([0-9]{1,12})(\.[0-9]+)?")
# Gives, by path, which of some transaction ids each of some files has.
Search = Callable[[list[SurveyedFile], Set[str]], Mapping[str, Set[str]]]


def decided_in(records: Iterable[pa.RecordBatch], done: int) -> Decided:
    """`records` are those of one file of decisions. The first `done` of them were ingested before."""
    stated = sorted(
        (
            (row["ordinal"], row["decision"])
            for batch in records
            for row in batch.select(["ordinal", "problem", "decision"]).to_pylist()
            if row["ordinal"] >= done and not row["problem"]
        ),
        key=lambda each: each[0],
    )
    decisions = [decision for _, decision in stated]
    by_id = [each for each in decisions if not each["record_id"]]
    record_ids = (_RECORD_ID.fullmatch(each["record_id"] or "") for each in decisions)
    return Decided(
        voids=tuple(
            each["file"]
            for each in by_id
            if each["action"] == "void" and each["file"] and not each["transaction_id"]
        ),
        records=frozenset((found[1], int(found[2])) for found in record_ids if found),
        transactions=frozenset(
            (each["feed"], each["transaction_id"]) for each in by_id if each["transaction_id"]
        ),
        closes=any(each["action"] == "close" for each in decisions),
    )


def follows(
    files: list[SurveyedFile], enter: Callable[[list[SurveyedFile]], list[Row]], search: Search
) -> dict[str, set[str]]:
    """By the path of each file of decisions. `enter` gives the rows that files would have in the ledger."""
    deciding = [file for file in files if file.decided != Decided()]
    others = [file for file in files if file.place.kind != "decisions"]
    if not (deciding and others):
        return {}
    rows = {row["path"]: row for row in enter(others) if row["records"]}
    payments = [file for file in others if file.place.kind == "transactions" and file.entry.path in rows]
    ids = {id for file in deciding for _, id in file.decided.transactions}
    found = search(payments, ids) if ids and payments else {}

    def named(decisions: SurveyedFile) -> set[str]:
        decided = decisions.decided
        # Nobody knows a record's or a file's id before it arrives, so the clock need not be asked.
        needed = dict.fromkeys(decided.voids, 1) | dict(sorted(decided.records))
        paths = {
            path for path, row in rows.items() if needed.get(row["file_id"], 0) > (row["records_before"] or 0)
        }
        arrived = decisions.entry.changed_at
        # In the same instant, a voided file is landing again, and a record is there before its decision.
        earlier = [rows[file.entry.path] for file in payments if file.entry.changed_at < arrived]
        paths |= {row["path"] for name in decided.voids for row in voids.matching(earlier, name)}
        for file in payments:
            has = ((feed, id) for id in found.get(file.entry.path, ()) for feed in (None, file.place.feed))
            if file.entry.changed_at <= arrived and not decided.transactions.isdisjoint(has):
                paths.add(file.entry.path)
        return paths

    return {file.entry.path: named(file) for file in deciding}
