"""Reads the marts back from their target, and holds them to the lake's counts and sums.

It covers the slices published since it last passed. It covers them all daily, and when something else has
written to the target.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.audit.reconciliation import AUDIT_EVERY
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.clock import is_due, now
from novapay_assets.lake.engine.frames import collect, conform, in_parallel
from novapay_assets.lake.findings import NAMED, Finding
from novapay_assets.lake.schema import Mart
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Lake
from novapay_assets.marts.definitions import MARTS
from novapay_assets.marts.definitions.definition import Definition
from novapay_assets.marts.target import Target, Totals, as_totals, summed
from novapay_assets.words import counted

NAME = "marts_match_lake"


def _state(lake: Lake, target: Target) -> dict[str, Any]:
    return {"batch": target.cursor(), "stamp": target.stamp(), "lake": lake.identity}


def vouched_for(lake: Lake, target: Target) -> int:
    """The batch up to which the target need not be read again. Ask before publishing to it."""
    note = lake.cached_state(NAME)
    if not note or is_due(datetime.fromisoformat(note["whole_at"]), AUDIT_EVERY):
        return 0
    return note["batch"] if _state(lake, target).items() <= note.items() else 0


def _totals(definition: Definition, snapshot: Snapshot, after: int) -> DataFrame:
    mart = definition.mart
    rows = conform(definition.rows(snapshot, after), mart).groupBy(mart.sliced_by)
    return rows.agg(F.count("*").alias("_rows"), *(F.sum(name).alias(name) for name in summed(mart)))


def _differences(mart: Mart, due: Totals, found: Totals) -> Iterator[str]:
    names = ["rows", *summed(mart)]
    nothing = (0,) * len(names)
    for key in sorted(due.keys() | found.keys(), key=str):
        for name, ours, theirs in zip(names, due.get(key, nothing), found.get(key, nothing), strict=True):
            if ours != theirs:
                yield f"{mart.name}, {mart.sliced_by} {key}: {name} is {theirs}, and {ours} in the lake"
                break


def read_back(lake: Lake, target: Target, after: int, remedy: str) -> Finding:
    """Compares the slices that the batches after `after` touched; with none, those of the last batch."""
    if not CommitLog(lake).head:
        return Finding(True, "there is nothing to publish yet")
    with lake.lock("publisher"), lake.naming_damage(), lake.scratch("publisher"):
        state, commit_log = _state(lake, target), CommitLog(lake)
        batch = state["batch"]
        if not 0 < batch <= commit_log.head:
            return Finding(
                False, "the target does not hold this lake's marts", "error", remedy="`novapay run`"
            )
        snapshot, after = Snapshot(commit_log, batch), min(after, batch - 1)
        faults: list[str] = []
        rows = 0
        in_lake = in_parallel(collect, *(_totals(each, snapshot, after) for each in MARTS))
        for each, slices in zip(MARTS, in_lake, strict=True):
            due, is_whole = as_totals(row.values() for row in slices), each.mart.is_whole or not after
            if due or is_whole:
                faults += _differences(
                    each.mart, due, target.totals(each.mart, None if is_whole else list(due))
                )
                rows += int(sum(figures[0] for figures in due.values()))
        whole_at = lake.cached_state(NAME).get("whole_at") if after else now().isoformat()
        lake.keep_state(NAME, state | {"whole_at": whole_at} if whole_at and not faults else {})
    return Finding(
        passed=not faults,
        summary=f"the marts differ from the lake in {counted(len(faults), 'slice')}"
        if faults
        else f"{counted(rows, 'row')} read back at batch {batch} have the lake's counts and sums",
        severity="error",
        offenders=faults[:NAMED],
        remedy=remedy,
        figures={"rows_compared": rows, "from_batch": after + 1, "slices_differing": len(faults)},
    )
