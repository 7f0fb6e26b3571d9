"""Checks on a provider's format changing."""

import json
from collections import Counter, defaultdict
from functools import cache, partial
from math import sqrt

import pyarrow.compute as pc
from pyspark.sql import functions as F

from novapay_assets.lake import tables
from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.store import of_batches
from novapay_assets.landing.columns import key, place
from novapay_assets.landing.source import Source
from novapay_assets.payments import rules
from novapay_assets.steps.checks.check import NAMED, Check, Finding, Scene
from novapay_assets.words import counted, shortened

# What is usual for a feed: the fields of its last files, and the quarantine share of its last batches.
USUAL_FILES = 5
USUAL_BATCHES = 20
# E02 waits for a rate and E04 is a resend: neither says anything of the feed's format.
_FIELD_BEHIND = {
    rules.R01: "currency",
    rules.R02: "amount",
    rules.R03: "amount",
    rules.R04: "merchant_name",
    rules.R05: "transaction_date",
    rules.E01: None,
    rules.E03: "transaction_id",
}


def new_fields(scene: Scene) -> Finding:
    """No file brought a field never seen before. Such a field is kept, stops nothing, and is told once."""
    unseen = of_batches(scene.seen, scene.journal.cursor("bronze"))
    files = scene.journal.lake.arrow(tables.FILES, ["path", "kind", "feed", "new_fields"], unseen)
    news: dict[str, list[Row]] = defaultdict(list)
    for file in files.sort_by("path").to_pylist():
        if file["new_fields"]:
            news[f"feed {file['feed']}" if file["feed"] else file["kind"]].append(file)
    names = {
        origin: [shortened(name) for file in news[origin] for name in file["new_fields"]] for origin in news
    }
    count = sum(map(len, names.values()))
    return Finding(
        passed=not count,
        summary=counted(count, "new field"),
        # All of them, since they are told only once.
        offenders=[
            f"{origin}: {', '.join(names[origin])} (from {news[origin][0]['path']})" for origin in news
        ],
        remedy="They are kept in bronze's `fields` and silver's `extra`. Map one with the feed's `columns`.",
        figures={"new_fields": count},
    )


def _deliveries(scene: Scene, upto: int) -> dict[str, Counter[int]]:
    """For each feed that brought records since the last look: its records by batch, then and before."""
    delivered = [*of_batches(0, upto), ("kind", "=", "transactions"), ("records", ">", 0)]
    files = scene.journal.lake.arrow(tables.FILES, ["feed", "batch", "records"], delivered)
    feeds = files.filter(pc.field("batch") > scene.seen)["feed"].unique().to_pylist()
    records: dict[str, Counter[int]] = {feed: Counter() for feed in sorted(feeds)}
    for row in files.group_by(["feed", "batch"]).aggregate([("records", "sum")]).to_pylist():
        if row["feed"] in records:
            records[row["feed"]][row["batch"]] = row["records_sum"]
    return records


def _usual_batches(scene: Scene, records: Counter[int], most: int) -> list[int]:
    return sorted(batch for batch in records if batch <= scene.seen)[-most:]


def _meanings(names: tuple[str, ...], source: Source) -> dict[str, str]:
    """Each field by what it stands for, so that another spelling or language is no loss."""
    ours = {name: column for column, fields in place(names, source).fields.items() for name in fields}
    return {key(ours.get(name, name)): name for name in names}


def vanished_fields(scene: Scene) -> Finding:
    """Each feed's new files have every field that all the records of its last five files had."""
    upto, lost = scene.journal.cursor("bronze"), []
    deliveries = _deliveries(scene, upto)
    since = {
        feed: min(_usual_batches(scene, by_batch, USUAL_FILES) or by_batch)
        for feed, by_batch in deliveries.items()
    }
    for feed, first in since.items():
        recent = [*of_batches(first - 1, upto), ("feed", "=", feed), ("records", ">", 0)]
        files = scene.journal.lake.arrow(tables.FILES, ["batch", "path", "field_names", "reading"], recent)
        files = files.sort_by([("batch", "ascending"), ("path", "ascending")])
        earlier = files.filter(pc.field("batch") <= scene.seen).num_rows
        source = Source("transactions", scene.home.settings.feed(feed), "UTC", None)
        meanings = cache(partial(_meanings, source=source))
        steady: list[dict[str, str]] = []
        for file in files.slice(max(earlier - USUAL_FILES, 0)).to_pylist():
            has = meanings(tuple(file["field_names"]))
            spelled = set(map(key, file["field_names"]))
            if steady and file["batch"] > scene.seen:
                lost += [
                    f"feed {feed}: {shortened(name)} is missing from {file['path']}"
                    for meaning, name in steady[-1].items()
                    if meaning not in has
                    and key(name) not in spelled
                    and all(meaning in each for each in steady)
                ]
            optional = json.loads(file["reading"]).get("optional_fields", ())
            steady = [
                *steady[1 - USUAL_FILES :],
                {m: name for m, name in has.items() if name not in optional},
            ]
    return Finding(
        passed=not lost,
        summary=f"{counted(len(lost), 'field')} vanished",
        offenders=lost[:NAMED],
        remedy="Ask the provider. If it was renamed, map the new name with the feed's `columns`.",
        figures={"vanished_fields": len(lost)},
    )


def is_jump(held: int, records: int, usual: float) -> bool:
    """Large enough to matter, and too large to be a small file's bad luck."""
    share, floor = held / records, min(max(usual, 0.01), 0.99)
    matters = share >= usual + 0.10 or share >= max(3 * usual, usual + 0.02)
    return matters and held >= 3 and share - floor >= 4 * sqrt(floor * (1 - floor) / records)


def quarantine_share(scene: Scene) -> Finding:
    """No feed's new records enter quarantine far more often than those of its last twenty batches did."""
    known, jumps = scene.after("silver"), []
    deliveries = _deliveries(scene, known.batch)
    usual = {feed: _usual_batches(scene, records, USUAL_BATCHES) for feed, records in deliveries.items()}
    usual = {feed: batches for feed, batches in usual.items() if batches}
    entries: list[Row] = []
    if usual:
        events = known.facts(tables.QUARANTINE_EVENTS, after=min(map(min, usual.values())) - 1)
        entries = collect(
            events.where(F.col("batch") == F.col("entered_batch"))
            .groupBy("feed", "batch", "problem", F.col("rules_violated")[0].alias("code"))
            .count()
        )
    for feed, batches in usual.items():
        held = [row for row in entries if row["feed"] == feed and row["code"] in _FIELD_BEHIND]
        before = sum(row["count"] for row in held if row["batch"] in batches)
        share = before / sum(deliveries[feed][batch] for batch in batches)
        causes: Counter[str] = Counter()
        for row in held:
            if row["batch"] > scene.seen:
                causes[f"{row['code']} ({_FIELD_BEHIND[row['code']] or row['problem']})"] += row["count"]
        records = sum(count for batch, count in deliveries[feed].items() if batch > scene.seen)
        if is_jump(causes.total(), records, share):
            cause = max(sorted(causes), key=causes.__getitem__)
            jumps.append(
                f"feed {feed}: {causes.total():,} of {counted(records, 'new record')} held "
                f"({causes.total() / records:.0%}, usually {share:.0%}), mostly {cause}"
            )
    return Finding(
        passed=not jumps,
        summary=f"the quarantine share of {counted(len(jumps), 'feed')} jumped",
        offenders=jumps[:NAMED],
        remedy="`novapay feed try FILE` shows how a file is read. New settings read the held records again.",
        figures={"feeds": len(jumps)},
    )


CHECKS = (
    Check("bronze", new_fields, news=True),
    Check("bronze", vanished_fields, news=True),
    Check("quarantine", quarantine_share, news=True),
)
