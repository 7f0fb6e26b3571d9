"""The first reading of each file, on the engine: what it is, and how its records are to be read."""

import hashlib
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import pyarrow as pa

from novapay_assets.folders import KINDS
from novapay_assets.ingestion.cards import card_like_ids
from novapay_assets.ingestion.landing import growth, precedence
from novapay_assets.ingestion.landing.growth import Earlier
from novapay_assets.ingestion.landing.paths import misspelt_feed, partner_of, place_of
from novapay_assets.ingestion.reader import limits, reading
from novapay_assets.ingestion.reader.executors import spread
from novapay_assets.ingestion.reader.source import (
    OutOfMemory,
    Refusal,
    Source,
    card_key,
    refusing_on_failure,
    source_of,
)
from novapay_assets.ingestion.reader.survey import SurveyedFile
from novapay_assets.lake.storage.folders import Entry, Folder
from novapay_assets.lake.store import Lake
from novapay_assets.settings import Settings


def _surveyed(
    file: SurveyedFile,
    data: bytes,
    source: Source,
    manifest: bytes | None,
    earlier: Earlier | None,
    in_full: bool,
) -> SurveyedFile:
    try:
        found = reading.survey(data, source, manifest, file.entry.path)
        with refusing_on_failure():
            grown = growth.growth(data, earlier, source, found.reading) if earlier and found.records else None
            parts = reading.read([(data, source, found.reading)])
            decisions = list(parts) if source.kind == "decisions" else []
            if in_full:
                deque(parts, maxlen=0)
    except OutOfMemory as refusal:
        # Without its hash, the file is tried again when it is touched.
        return replace(file, sha256=None, refusal=str(refusal))
    except Refusal as refusal:
        return replace(file, refusal=str(refusal))
    if unsafe := card_like_ids.refusal(card_like_ids.unproven(found.card_like, source.id_shapes)):
        return replace(file, refusal=str(unsafe), card_like=found.card_like)
    return replace(
        file,
        growth=grown,
        decided=precedence.decided_in(decisions, grown.records_before if grown else 0),
        records=found.records,
        reading=found.reading,
        field_names=(*found.field_names,),
        unplaced=(*found.unplaced,),
        has_references=found.has_references,
        card_like=found.card_like,
    )


def _with_partner(
    landing: Folder,
    file: SurveyedFile,
    partner: str,
    read: Callable[[SurveyedFile, bytes | None], SurveyedFile],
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
    return read(file, manifest)


def _read(landing: Folder, entry: Entry) -> tuple[bytes, bool]:
    """The bytes that were listed, and whether the file has changed since."""
    try:
        return landing.read_listed(entry), False
    except FileNotFoundError:
        return landing.read(entry.key)[: entry.size], True


def _survey(
    landing: Folder,
    entry: Entry,
    earlier: list[Earlier],
    id_shapes: frozenset[str],
    settings: Settings,
    key: str | None,
    in_full: bool,
) -> SurveyedFile | None:
    """None if the file is gone, or is being written and has nothing whole to add yet."""
    file = SurveyedFile(entry, place_of(entry.path, settings))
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
    if misspelt := misspelt_feed(file.place.feed, settings):
        return replace(file, refusal=misspelt)
    source = replace(source_of(file.place, settings, key), id_shapes=id_shapes)

    def read(file: SurveyedFile, manifest: bytes | None) -> SurveyedFile:
        return _surveyed(file, data, source, manifest, begins[0] if begins else None, in_full)

    partner = partner_of(entry.key, settings)
    file = _with_partner(landing, file, partner, read) if partner else read(file, None)
    return None if is_changing and file.refusal else file


def survey(
    lake: Lake,
    landing: Folder,
    entries: list[Entry],
    settings: Settings,
    earlier: Mapping[str | None, list[Earlier]],
    in_full: bool = False,
    id_shapes: Mapping[str, frozenset[str]] | None = None,
) -> list[SurveyedFile]:
    """What each file is, in the order given. One that is gone, or cannot be taken yet, is left out.

    `in_full` also makes each file's records, and drops them, to learn which file fails at that.
    `id_shapes` has, by path, what `seen_ids` has found for a file.
    """
    key, moved = card_key(), earlier.get(None, [])

    def work(share: list[tuple[Entry, list[Earlier], frozenset[str]]]) -> Iterator[pa.RecordBatch]:
        found = [
            _survey(landing, entry, own + moved, shapes, settings, key, in_full)
            for entry, own, shapes in share
        ]
        yield pa.record_batch({"found": [pickle.dumps(found)]})

    jobs = [
        (entry, earlier.get(entry.path, []), (id_shapes or {}).get(entry.path, frozenset()))
        for entry in entries
    ]
    shares = spread(lake, jobs, work, "found binary").toArrow()["found"].to_pylist()
    found = {file.entry.key: file for share in shares for file in pickle.loads(share) if file}
    return [found[entry.key] for entry in entries if entry.key in found]
