"""Checks that notice when a provider adds a field to its files, or drops one."""

import json
from collections import Counter, defaultdict
from functools import cache, partial

import pyarrow.compute as pc

from novapay_assets.checks.declaration import A_DAY, CheckContext, check
from novapay_assets.checks.findings import NAMED, Finding
from novapay_assets.formatting import counted, shortened
from novapay_assets.ingestion.mapping.columns import map_columns, name_key
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.reading import of_batches
from novapay_assets.lake.tables import FILES

# A field is usual if this many of a feed's last files had it.
USUAL_FILES = 5


def _is_expected(context: CheckContext, file: Row) -> bool:
    """Returns whether unknown fields are normal in this file.

    Customers can have any attributes, and a provider's report has many fields that NOVAPAY does not use. So
    the first such file only sets the baseline, and fields that later files add are reported.
    """
    layout = json.loads(file["reading"]).get("provider_layout")
    if layout and file["kind"] == "bank":
        return True
    if not layout and file["kind"] != "customers":
        return False
    same_origin = [
        ("feed", "=", file["feed"]) if layout else ("kind", "=", "customers"),
        ("status", "=", "ingested"),
    ]
    files = context.commit_log.lake.arrow(FILES, ["batch", "path", "reading"], same_origin).to_pylist()
    alike = (each for each in files if json.loads(each["reading"]).get("provider_layout") == layout)
    return min((each["batch"], each["path"]) for each in alike) == (file["batch"], file["path"])


@check(
    step="bronze",
    expires_after=A_DAY,
    remedy="They are kept in bronze's `fields` and silver's `extra`. "
    "Map one with the `columns` of its feed, or of its layout.",
)
def new_fields(context: CheckContext) -> Finding:
    """No file of the last day has a field that was never seen before. A new field is kept."""
    unseen = of_batches(context.seen, context.batch)
    files = context.commit_log.lake.arrow(
        FILES, ["batch", "path", "kind", "feed", "new_fields", "reading"], unseen
    )
    by_origin: dict[str, list[Row]] = defaultdict(list)
    for file in files.sort_by("path").to_pylist():
        if file["new_fields"] and not _is_expected(context, file):
            by_origin[f"feed {file['feed']}" if file["feed"] else file["kind"]].append(file)
    names = {
        origin: [shortened(name) for file in by_origin[origin] for name in file["new_fields"]]
        for origin in by_origin
    }
    count = sum(map(len, names.values()))
    return Finding(
        passed=not count,
        summary=counted(count, "new field"),
        # Every new field is listed, because each is reported only once.
        offenders=[
            f"{origin}: {', '.join(names[origin])} (from {by_origin[origin][0]['path']})"
            for origin in by_origin
        ],
        figures={"new_fields": count},
    )


def deliveries_by_feed(context: CheckContext, upto: int) -> dict[str, Counter[int]]:
    """Returns the number of records in each batch, for every feed that has records after `context.seen`."""
    delivered = [*of_batches(0, upto), ("kind", "=", "transactions"), ("records", ">", 0)]
    files = context.commit_log.lake.arrow(FILES, ["feed", "batch", "records"], delivered)
    feeds = files.filter(pc.field("batch") > context.seen)["feed"].unique().to_pylist()
    records: dict[str, Counter[int]] = {feed: Counter() for feed in sorted(feeds)}
    for row in files.group_by(["feed", "batch"]).aggregate([("records", "sum")]).to_pylist():
        if row["feed"] in records:
            records[row["feed"]][row["batch"]] = row["records_sum"]
    return records


def usual_batches(context: CheckContext, records: Counter[int], most: int) -> list[int]:
    """Returns the feed's last batches before the new ones. They are the baseline for a comparison."""
    return sorted(batch for batch in records if batch <= context.seen)[-most:]


def _meanings(names: tuple[str, ...], source: Source) -> dict[str, str]:
    """Keys each field by the column that it maps to, so that a respelt or translated one is not missed."""
    ours = {name: column for column, fields in map_columns(names, source).fields.items() for name in fields}
    return {name_key(ours.get(name, name)): name for name in names}


@check(
    step="bronze",
    expires_after=A_DAY,
    remedy="Ask the provider. If it was renamed, map the new name with the feed's `columns`.",
)
def vanished_fields(context: CheckContext) -> Finding:
    """No file of the last day lacks a field that every record of its feed's last five files had."""
    upto, lost = context.batch, []
    deliveries = deliveries_by_feed(context, upto)
    since = {
        feed: min(usual_batches(context, by_batch, USUAL_FILES) or by_batch)
        for feed, by_batch in deliveries.items()
    }
    for feed, first in since.items():
        recent = [*of_batches(first - 1, upto), ("feed", "=", feed), ("records", ">", 0)]
        files = context.commit_log.lake.arrow(FILES, ["batch", "path", "field_names", "reading"], recent)
        files = files.sort_by([("batch", "ascending"), ("path", "ascending")])
        earlier = files.filter(pc.field("batch") <= context.seen).num_rows
        source = Source("transactions", context.home.settings.feed(feed), "UTC", None)
        meanings = cache(partial(_meanings, source=source))
        # A feed may receive several of a provider's layouts, each with its own fields.
        by_layout: defaultdict[str | None, list[dict[str, str]]] = defaultdict(list)
        for file in files.slice(max(earlier - USUAL_FILES, 0)).to_pylist():
            reading = json.loads(file["reading"])
            baseline = by_layout[reading.get("provider_layout")]
            has = meanings(tuple(file["field_names"]))
            spelled = set(map(name_key, file["field_names"]))
            if baseline and file["batch"] > context.seen:
                lost += [
                    f"feed {feed}: {shortened(name)} is missing from {file['path']}"
                    for meaning, name in baseline[-1].items()
                    if meaning not in has
                    and name_key(name) not in spelled
                    and all(meaning in each for each in baseline)
                ]
            optional = reading.get("optional_fields", ())
            baseline[:] = [
                *baseline[1 - USUAL_FILES :],
                {m: name for m, name in has.items() if name not in optional},
            ]
    return Finding(
        passed=not lost,
        summary=f"{counted(len(lost), 'field')} vanished",
        offenders=lost[:NAMED],
        figures={"vanished_fields": len(lost)},
    )
