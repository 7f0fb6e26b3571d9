"""How a file would be read and routed, against the lake as it stands. Nothing is written."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from novapay_assets.errors import UsageError
from novapay_assets.lake.batches import now
from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.tables.bronze import PARSED
from novapay_assets.lake.tables.schema import TIME
from novapay_assets.landing import reader, suggestions
from novapay_assets.landing.columns import JOIN, Unplaced, key, lacking, place
from novapay_assets.landing.ledger import card_key, place_of
from novapay_assets.payments import routing
from novapay_assets.settings import COLUMNS, Home, Kind
from novapay_assets.steps.desk import Desk
from novapay_assets.steps.terms import read_terms
from novapay_assets.tools.moments import known_at

# The first records, which are routed. The whole file is surveyed.
TRIED_RECORDS = 10_000
_SHOWN = ("transaction_id", "amount", "currency", "transaction_date", "type", "status")


@dataclass
class Trial:
    kind: Kind
    feed: str | None
    refusal: str | None = None
    records: int = 0
    reading: dict[str, Any] = field(default_factory=dict)
    # Our column, to where its value comes from.
    mapping: dict[str, str] = field(default_factory=dict)
    unplaced: list[str] = field(default_factory=list)
    # Each with its `line`, `fate` and `why`.
    rows: list[Row] = field(default_factory=list)
    # TOML.
    suggestion: str | None = None


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # One byte past the limit is enough to be refused.
            return file.read(reader.MAX_FILE_BYTES + 1 if path.stat().st_size > reader.MAX_FILE_BYTES else -1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None


def _first_records(data: bytes, source: reader.Source, found: reader.Survey) -> pa.Table:
    batches: list[pa.RecordBatch] = []
    for batch in reader.read([(data, source, found.reading)]):
        batches.append(batch.filter(pc.less(batch["ordinal"], TRIED_RECORDS)))
        if sum(map(len, batches)) >= TRIED_RECORDS:
            break
    return pa.Table.from_batches(batches, reader.schema(source.kind)).sort_by("ordinal")


def _mapping(names: list[str], source: reader.Source) -> dict[str, str]:
    placement, defaults = place(names, source), source.reading.defaults
    mapping = {"per_eur": ", ".join(placement.quoted)} if placement.quoted else {}
    for ours in dict.fromkeys((*COLUMNS[source.kind], *source.reading.columns)):
        if fields := placement.fields.get(ours):
            mapping[ours] = (JOIN if ours in placement.joined else ", ").join(fields)
        elif ours in defaults:
            mapping[ours] = f'the default, "{defaults[ours]}"'
        elif ours in source.reading.columns:
            mapping[ours] = f'nothing: the file has no "{source.reading.columns[ours]}"'
    return mapping


def _routed(home: Home, records: pa.Table, feed: str) -> list[Row]:
    """By the code that a pass runs, with the lake's merchants, rates, bookings and open records."""
    count = len(records)
    as_bronze = records.select(["_line", "raw", "problem", "transaction"])
    constants = {"record_id": "", "feed": feed, "_file": "", "batch": 0, "arrived_at": pa.scalar(now(), TIME)}
    for name, value in constants.items():
        as_bronze = as_bronze.append_column(name, pa.repeat(value, count))
    with known_at(home).aside() as known:
        batch = read_terms(home, known.journal.last).next_batch(known.journal.last, [], count)
        as_bronze = as_bronze.append_column("position", pc.add(records["ordinal"], batch.first_position))
        desk = Desk(batch, known, known, routing.held_candidates(known.open_records()))
        judged = desk.judge(
            desk.examine(routing.new_candidates(known.lake.frame(as_bronze)).unionByName(desk.held))
        )
        fate = F.when(F.col("verdict") == "open", "held").otherwise(F.col("verdict"))
        return collect(
            judged.where(F.col("position") >= batch.first_position)
            .orderBy("position")
            .select(
                F.col("_line").alias("line"),
                *(F.col(f"transaction.{name}").alias(name) for name in _SHOWN),
                "merchant_name",
                fate.alias("fate"),
                F.concat_ws(": ", F.array_join("codes", ", "), "problem").alias("why"),
            )
        )


def _references(records: pa.Table, kind: Kind) -> list[Row]:
    rows = []
    for record in records.drop_columns(["raw", "fields"]).to_pylist(maps_as_pydicts="lossy"):
        values = record[PARSED[kind].name]
        if kind == "fx":
            blank = dict.fromkeys(COLUMNS["fx"])
            values = (values[0] if values else blank) | {"quotes": len(values)}
        fate = "unusable" if record["problem"] else "used"
        rows.append({"line": record["_line"], **values, "fate": fate, "why": record["problem"] or ""})
    return rows


def _from_values(
    records: pa.Table, names: list[str], source: reader.Source
) -> tuple[dict[str, Any], list[str]]:
    """Settings that the transactions' own values suggest, and those that they leave open."""
    reading, placement = source.reading, place(names, source)
    settings: dict[str, Any] = {}
    questions = []
    fields, parsed = records["fields"].combine_chunks(), records["transaction"].combine_chunks()
    for ours, choices in suggestions.CHOICES.items():
        for name in placement.of([ours]):
            texts = pc.map_lookup(fields, name, "first").filter(parsed.field(ours).is_null())
            unknown = [text.strip() for text in texts.drop_null().unique().to_pylist()[:20] if key(text)]
            if meant := {text: each for text in unknown if (each := suggestions.meaning_of(ours, text))}:
                known = settings.get("values", reading.values)
                settings["values"] = known | {ours: known.get(ours, {}) | meant}
            if rest := ", ".join(
                json.dumps(text[:40], ensure_ascii=False) for text in unknown if text not in meant
            ):
                questions.append(f"Held until values.{ours} makes them {' or '.join(choices)}: {rest}")
    amounts = parsed.field("amount").drop_null().to_pylist()
    if any(amount < 0 for amount in amounts):
        questions.append("negative_is_refund = true   # if the negative amounts are refunds")
    if (
        amounts
        and reading.amount_unit == "major"
        and all(each % 1 == 0 and abs(each) >= 100 for each in amounts)
    ):
        questions.append('amount_unit = "minor"   # if the amounts, all whole, are in cents')
    if not {"merchant_id", "merchant_name"} & {*placement.fields, *reading.defaults}:
        questions.append(
            'defaults = { merchant_name = "Own shop" }   # without a merchant, R04 holds them all'
        )
    dates = placement.of(["transaction_date"])
    if reading.timezone is None and any(key(name).endswith(("utc", "gmt")) for name in dates):
        settings["timezone"] = "UTC"
    return settings, questions


def _suggestion(data: bytes, names: list[str], source: reader.Source, trial: Trial) -> str | None:
    """Reads the file under the proposed columns too, so that one try shows all that is to be settled."""
    settings: dict[str, Any] = {}
    if columns := suggestions.columns_for(names, source):
        settings["columns"] = source.reading.columns | columns
    update = settings | ({"control": None} if source.control and source.control.manifest else {})
    source = replace(source, reading=source.reading.model_copy(update=update))
    missing = lacking(place(names, source), source) if names else []
    questions = [
        f"No field seems to be {' or '.join(each)}: name one in columns, or give defaults" for each in missing
    ]
    try:
        found = reader.survey(data, source)
    except reader.Refusal as refusal:
        if not missing and str(refusal) != trial.refusal and columns:
            questions.append(f"Then: {refusal}")
    else:
        if source.kind == "transactions" and found.records:
            more, open_points = _from_values(_first_records(data, source, found), found.field_names, source)
            settings, questions = settings | more, questions + open_points
    section = ("feeds", trial.feed) if trial.feed else ("folders", trial.kind)
    return suggestions.as_toml(section, settings, questions) if settings or questions else None


def try_file(home: Home, path: Path, feed: str | None = None, kind: Kind | None = None) -> Trial:
    """A file in landing is tried as its place there says, unless told otherwise."""
    inside = path.resolve().is_relative_to(home.landing)
    where = place_of(path.resolve().relative_to(home.landing).as_posix() if inside else path.name)
    kind = kind or ("transactions" if feed else where.kind) or "transactions"
    trial = Trial(kind, (feed or where.feed or "default") if kind == "transactions" else None)
    source = reader.Source(kind, home.settings.reading(kind, trial.feed), home.settings.timezone, card_key())
    data, manifest = _content(path), None
    if source.control and source.control.manifest:
        beside = path.with_name(path.name + source.control.manifest)
        manifest = _content(beside) if beside.exists() else None
    try:
        found = reader.survey(data, source, manifest)
    except reader.Refusal as refusal:
        trial.refusal = str(refusal)
        if isinstance(refusal, Unplaced):
            trial.suggestion = _suggestion(data, refusal.names, source, trial)
        return trial
    trial.records, trial.reading, trial.unplaced = found.records, json.loads(found.reading), found.unplaced
    trial.mapping = _mapping(found.field_names, source)
    if found.records:
        records = _first_records(data, source, found)
        trial.rows = _routed(home, records, trial.feed) if trial.feed else _references(records, kind)
    trial.suggestion = _suggestion(data, found.field_names, source, trial)
    return trial
