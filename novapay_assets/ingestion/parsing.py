"""Files are read on the engine, twice: first to learn what each is, then to write its records."""

import hashlib
import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from novapay_assets.folders import KINDS
from novapay_assets.ingestion import growth, limits, precedence, reader
from novapay_assets.ingestion.growth import Earlier
from novapay_assets.ingestion.places import Place, partner_of, place_of
from novapay_assets.ingestion.source import OutOfMemory, Refusal, Source, card_key, refusing_on_failure
from novapay_assets.ingestion.surveyed import SurveyedFile
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.driver_upload import upload_from_driver
from novapay_assets.lake.frames import collect, spark_schema
from novapay_assets.lake.schema import TEXT
from novapay_assets.lake.storage import Entry, Folder
from novapay_assets.lake.store import Lake
from novapay_assets.settings import Settings

# The step stamps the rest.
_SCHEMA = pa.schema([field for field in BRONZE.columns if field.name not in ("batch", "_ingested_at")])


@dataclass(frozen=True)
class Accepted:
    """A file to ingest, with its row of `files`."""

    file: SurveyedFile
    row: dict[str, Any]
    first_position: int


def source_of(place: Place, settings: Settings, key: str | None) -> Source:
    assert place.kind
    return Source(place.kind, settings.for_files(place.kind, place.feed), settings.timezone, key)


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
        decided=precedence.decided_in(decisions),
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


def _read(landing: Folder, entry: Entry) -> tuple[bytes, bool]:
    """The bytes that were listed, and whether the file has changed since."""
    try:
        return landing.read_listed(entry), False
    except FileNotFoundError:
        return landing.read(entry.key)[: entry.size], True


def _survey(
    landing: Folder, entry: Entry, earlier: list[Earlier], settings: Settings, key: str | None, in_full: bool
) -> SurveyedFile | None:
    """None if the file is gone, or is being written and has nothing whole to add yet."""
    file = SurveyedFile(entry, place_of(entry.path))
    if entry.fault or entry.size > limits.MAX_FILE_BYTES:
        return replace(file, refusal=entry.fault or str(limits.oversized()))
    try:
        data, is_changing = _read(landing, entry)
    except FileNotFoundError:
        return None
    except OSError as error:
        return replace(file, refusal=f"it cannot be read: {error.strerror}")
    begins = [each for each in growth.beginnings(data, earlier) if each.place.kind == file.place.kind]
    if is_changing:
        data = data[: data.rfind(b"\n") + 1]
        if len(data) <= (begins[0].size if begins else 0):
            return None
    begins = [each for each in begins if each.size < len(data)]
    file = replace(
        file,
        place=begins[0].place if begins else file.place,
        sha256=hashlib.sha256(data).hexdigest(),
        size=len(data),
        begins_with=tuple(each.sha256 for each in begins),
    )
    if not file.place.kind:
        return replace(file, refusal=f"it is in none of landing's folders. Move it to {', '.join(KINDS)}.")
    source = source_of(file.place, settings, key)
    if partner := partner_of(entry.key, settings):
        file = _with_partner(landing, file, data, source, partner, in_full)
    else:
        file = _surveyed(file, data, source, None, in_full)
    if begins and file.records and file.reading:
        # An earlier part that cannot be read on its own had no records.
        with suppress(Refusal), refusing_on_failure():
            file = replace(file, growth=growth.growth(data, begins[0], source, file.reading))
    return None if is_changing and file.refusal else file


def survey(
    lake: Lake,
    landing: Folder,
    entries: list[Entry],
    settings: Settings,
    earlier: Mapping[str | None, list[Earlier]],
    in_full: bool = False,
) -> list[SurveyedFile]:
    """What each file is, in the order given. One that is gone, or cannot be taken yet, is left out.

    `in_full` also makes each file's records, and drops them, to learn which file fails at that.
    """
    key, moved = card_key(), earlier.get(None, [])

    def work(share: list[tuple[Entry, list[Earlier]]]) -> Iterator[pa.RecordBatch]:
        found = [_survey(landing, entry, own + moved, settings, key, in_full) for entry, own in share]
        yield pa.record_batch({"found": [pickle.dumps(found)]})

    jobs = [(entry, earlier.get(entry.path, [])) for entry in entries]
    shares = _spread(lake, jobs, work, "found binary").toArrow()["found"].to_pylist()
    found = {file.entry.key: file for share in shares for file in pickle.loads(share) if file}
    return [found[entry.key] for entry in entries if entry.key in found]


def _read_again(
    landing: Folder, files: Sequence[SurveyedFile], settings: Settings, key: str | None
) -> Iterator[tuple[np.ndarray, pa.RecordBatch]]:
    """The records of files of one kind, each with the index of its file."""
    taken: list[int] = []

    def contents() -> Iterator[tuple[bytes, Source, str]]:
        for index, file in enumerate(files):
            try:
                data = landing.read(file.entry.key)[: file.size]
            except OSError:
                continue
            # Records come only from the bytes that were hashed. The step sees that these are missing.
            if file.reading and hashlib.sha256(data).hexdigest() == file.sha256:
                taken.append(index)
                yield data, source_of(file.place, settings, key), file.reading

    for rows in reader.read(contents()):
        yield np.array(taken)[rows["file"].to_numpy()], rows


def search(
    lake: Lake, landing: Folder, settings: Settings, files: list[SurveyedFile], ids: Set[str]
) -> dict[str, set[str]]:
    """By path, which of these transaction ids each file's new records have."""
    key = card_key()

    def work(share: list[SurveyedFile]) -> Iterator[pa.RecordBatch]:
        paths, wanted = pa.array([file.entry.path for file in share], TEXT), pa.array(ids, TEXT)
        skipped = np.array([file.records - file.new_records for file in share])
        for which, rows in _read_again(landing, share, settings, key):
            found = pa.record_batch(
                {"path": paths.take(which), "id": rows["transaction"].field("transaction_id")}
            )
            is_new = pc.greater_equal(rows["ordinal"], skipped[which])
            yield found.filter(pc.and_(is_new, pc.is_in(found["id"], wanted)))

    by_path = defaultdict(set)
    for row in collect(_spread(lake, files, work, "path string, id string").distinct()):
        by_path[row["path"]].add(row["id"])
    return by_path


def _records(
    landing: Folder, files: list[Accepted], settings: Settings, key: str | None
) -> Iterator[pa.RecordBatch]:
    """Bronze rows, for files of one kind."""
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
    skipped = np.array([each.file.records - each.row["records"] for each in files])
    numbered = np.array([each.row["numbered"] for each in files])
    for which, rows in _read_again(landing, [each.file for each in files], settings, key):
        ordinals = rows["ordinal"].to_numpy() - skipped[which]
        if not (is_new := ordinals >= 0).all():
            which, rows, ordinals = which[is_new], rows.filter(is_new), ordinals[is_new]
        columns = {name: values.take(which) for name, values in of_file.items()}
        columns["position"] = pc.add(columns["position"], ordinals)
        number = pa.array(numbered[which] + ordinals + 1).cast(pa.string())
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
