"""Files are read on the engine, twice: first to learn what each is, then to write its records."""

import hashlib
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from novapay_assets.folders import KINDS
from novapay_assets.ingestion import limits, reader, voids
from novapay_assets.ingestion.ledger import SurveyedFile
from novapay_assets.ingestion.places import partner_of, place_of
from novapay_assets.ingestion.source import OutOfMemory, Refusal, Source, card_key, refusing_on_failure
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.driver_upload import upload_from_driver
from novapay_assets.lake.frames import spark_schema
from novapay_assets.lake.storage import Entry, Folder
from novapay_assets.lake.store import Lake
from novapay_assets.settings import Settings

# The step stamps the rest.
_SCHEMA = pa.schema([field for field in BRONZE.columns if field.name not in ("batch", "_ingested_at")])


@dataclass(frozen=True)
class Accepted:
    """A file to ingest, with its row of `files`."""

    entry: Entry
    row: dict[str, Any]
    first_position: int


def source_of(path: str, settings: Settings, key: str | None) -> Source:
    kind, feed = place_of(path)
    assert kind
    return Source(kind, settings.for_files(kind, feed), settings.timezone, key)


def _spread(
    lake: Lake, jobs: Sequence[Any], work: Callable[[list[Any]], Iterator[pa.RecordBatch]], schema: Any
) -> DataFrame:
    """Runs `work` on shares of the jobs, one share a task."""
    if not lake.engine.reads_storage:
        return upload_from_driver(lake, work(list(jobs)), schema)
    tasks = min(len(jobs), lake.engine.parallelism)
    shares = [pickle.dumps(jobs[task::tasks]) for task in range(tasks)]

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for task in batch["id"].to_pylist():
                yield from work(pickle.loads(shares[task]))

    # `repartition` deals rows from random starting points, which leaves some tasks empty and others double.
    return lake.spark.range(0, tasks, 1, tasks).mapInArrow(run, schema)


def _surveyed(
    file: SurveyedFile, data: bytes, source: Source, manifest: bytes | None, in_full: bool
) -> SurveyedFile:
    try:
        found = reader.survey(data, source, manifest)
        with refusing_on_failure():
            parts = reader.read([(data, source, found.reading)])
            decisions = list(parts) if source.kind == "decisions" else []
            if in_full:
                deque(parts, maxlen=0)
    except OutOfMemory as refusal:
        # Without its hash, the file is tried again when it is touched.
        return replace(file, sha256=None, refusal=str(refusal))
    except Refusal as refusal:
        return replace(file, refusal=str(refusal))
    return replace(
        file,
        voids=voids.named_in(decisions),
        closes=any("close" in part["decision"].field("action").to_pylist() for part in decisions),
        records=found.records,
        reading=found.reading,
        field_names=(*found.field_names,),
        unplaced=(*found.unplaced,),
    )


def _with_partner(
    landing: Folder, file: SurveyedFile, data: bytes, source: Source, partner: str, in_full: bool
) -> SurveyedFile:
    """A manifest adds no record: its figures are checked when its data file is read."""
    is_manifest = len(partner) < len(file.entry.key)
    try:
        beside = landing.stat(partner)
        file = replace(file, partner_stamp=beside.stamp if beside else "")
        if is_manifest and beside:
            return replace(file, reading='{"layout": {"format": "manifest"}}')
        if is_manifest:
            return replace(
                file, refusal="it is the manifest of a file that has not arrived. Ask for that file."
            )
        if beside and (beside.fault or beside.size > limits.MAX_RECORD_CHARS):
            return replace(file, refusal=f"its manifest cannot be read: {beside.fault or 'it is too large'}")
        manifest = landing.read(partner) if beside else None
    except OSError as error:
        return replace(file, refusal=f"its manifest cannot be read: {error.strerror}")
    return _surveyed(file, data, source, manifest, in_full)


def _survey(
    landing: Folder, entry: Entry, settings: Settings, key: str | None, in_full: bool
) -> SurveyedFile | None:
    """None if the file is no longer what was listed."""
    if entry.fault:
        return SurveyedFile(entry, refusal=entry.fault)
    if entry.size > limits.MAX_FILE_BYTES:
        return SurveyedFile(entry, refusal=str(limits.oversized()))
    try:
        data = landing.read_listed(entry)
    except FileNotFoundError:
        return None
    except OSError as error:
        return SurveyedFile(entry, refusal=f"it cannot be read: {error.strerror}")
    sha256 = hashlib.sha256(data).hexdigest()
    if not place_of(entry.path).kind:
        return SurveyedFile(
            entry, sha256, f"it is in none of landing's folders. Move it to {', '.join(KINDS)}."
        )
    source = source_of(entry.path, settings, key)
    if partner := partner_of(entry.key, settings):
        return _with_partner(landing, SurveyedFile(entry, sha256), data, source, partner, in_full)
    return _surveyed(SurveyedFile(entry, sha256), data, source, None, in_full)


def survey(
    lake: Lake, landing: Folder, entries: list[Entry], settings: Settings, in_full: bool = False
) -> list[SurveyedFile]:
    """What each file is, in the order given. One that changed or vanished meanwhile is left out.

    `in_full` also makes each file's records, and drops them, to learn which file fails at that.
    """
    key = card_key()

    def work(share: list[Entry]) -> Iterator[pa.RecordBatch]:
        found = [_survey(landing, entry, settings, key, in_full) for entry in share]
        yield pa.record_batch({"found": [pickle.dumps(found)]})

    shares = _spread(lake, entries, work, "found binary").toArrow()["found"].to_pylist()
    found = {file.entry.key: file for share in shares for file in pickle.loads(share) if file}
    return [found[entry.key] for entry in entries if entry.key in found]


def _records(
    landing: Folder, files: list[Accepted], settings: Settings, key: str | None
) -> Iterator[pa.RecordBatch]:
    """Bronze rows, for files of one kind."""

    taken: list[int] = []

    def contents() -> Iterator[tuple[bytes, Source, str]]:
        for index, file in enumerate(files):
            try:
                data = landing.read_listed(file.entry)
            except OSError:
                continue
            # Records come only from the bytes that were hashed. The step sees that these are missing.
            if hashlib.sha256(data).hexdigest() == file.row["sha256"]:
                taken.append(index)
                yield data, source_of(file.entry.path, settings, key), file.row["reading"]

    of_file = {
        name: pa.array([file.row[source] for file in files], _SCHEMA.field(name).type)
        for name, source in (
            ("record_id", "file_id"),
            ("_file", "path"),
            ("kind", "kind"),
            ("feed", "feed"),
            ("arrived_at", "arrived_at"),
        )
    } | {"position": pa.array([file.first_position for file in files])}
    for rows in reader.read(contents()):
        which = np.array(taken)[rows["file"].to_numpy()]
        columns = {name: values.take(which) for name, values in of_file.items()}
        columns["position"] = pc.add(columns["position"], rows["ordinal"])
        number = pc.add(rows["ordinal"], 1).cast(pa.string())
        columns["record_id"] = pc.binary_join_element_wise(columns["record_id"], number, "-")
        columns |= {name: rows[name] for name in rows.column_names}
        yield pa.record_batch(
            [columns[f.name] if f.name in columns else pa.nulls(len(rows), f.type) for f in _SCHEMA],
            schema=_SCHEMA,
        )


def records(lake: Lake, landing: Folder, files: list[Accepted], settings: Settings) -> DataFrame:
    key = card_key()

    def work(share: list[Accepted]) -> Iterator[pa.RecordBatch]:
        for _, alike in groupby(share, lambda file: file.row["kind"]):
            yield from _records(landing, list(alike), settings, key)

    return _spread(lake, files, work, spark_schema(_SCHEMA))
