"""Files to records. `survey` decides how a file is read, or refuses it; `read` then follows that.

bytes ─► content ─► formats ─► rows of text ─► masking ─► values ─► records
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from novapay_assets.ingestion.cards import card_like_ids, masking
from novapay_assets.ingestion.mapping import control_totals as control
from novapay_assets.ingestion.mapping import doubts, generated_ids, report_arithmetic, transactions
from novapay_assets.ingestion.mapping.columns import UNNAMED, Unplaced, found, place
from novapay_assets.ingestion.mapping.conventions import Conventions, Evidence
from novapay_assets.ingestion.mapping.doubts.kinds import FieldWords
from novapay_assets.ingestion.mapping.recognition import recognised
from novapay_assets.ingestion.mapping.records import BUILDERS
from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader import formats, limits
from novapay_assets.ingestion.reader.content import Archive, Content
from novapay_assets.ingestion.reader.formats.statements import Statements
from novapay_assets.ingestion.reader.rows import BATCH_CELLS, BATCH_ROWS, Rows, as_map, concat, only
from novapay_assets.ingestion.reader.source import Refusal, Source, refusing_on_failure
from novapay_assets.ingestion.tables import FIELDS, HINT, PARSED, PROBLEM
from novapay_assets.lake.schema import COUNT, LINE, RAW, TEXT
from novapay_assets.settings import Kind


class Reading(BaseModel, frozen=True):
    """How one file is read. `files.reading` keeps it, as JSON."""

    archive: Archive | None = None
    layout: formats.AnyLayout
    # The name of the provider's layout that it was known to have.
    provider_layout: str | None = None
    conventions: Conventions
    # The fields that some records lack.
    optional_fields: list[str]
    # The provider's own count and total, which agreed.
    control: dict[str, int | str] | None = None

    def describe(self) -> str:
        known = self.provider_layout and f"the layout {self.provider_layout}"
        parts = [known, *self.layout.describe(), self.archive, *self.conventions.describe()]
        return ", ".join(filter(None, [*parts, "control totals agree" if self.control else None]))


@dataclass(frozen=True)
class Survey:
    records: int
    # A `Reading`, as JSON.
    reading: str
    field_names: list[str]
    unplaced: list[str]
    has_references: bool
    card_like: card_like_ids.Tally


def schema(kind: Kind) -> pa.Schema:
    return pa.schema([("file", COUNT), ("ordinal", COUNT), LINE, RAW, FIELDS, PROBLEM, HINT, PARSED[kind]])


def _survey(content: Content, source: Source, manifest: bytes | None, file_name: str) -> Survey:
    try:
        layout = formats.layout(content, source)
    except Unplaced as refusal:
        if known := recognised(refusal.names, source):
            return _survey(content, known, manifest, file_name)
        raise
    if isinstance(layout, Statements):
        source = source.under(layout.format)
    # Per field, the records that have it.
    names = Counter({name: 0 for name in layout.columns if not name.startswith(UNNAMED)})
    evidence, words, records, whole, trailers = Evidence(source), FieldWords(source), 0, 0, []
    # A small file is not scanned a second time.
    only_part: list[Rows] = []
    for rows in layout.scan(content, source):
        # JSON has no header, so its first records say which fields there are.
        if not records and (known := recognised(layout.columns or rows.columns, source)):
            return _survey(content, known, manifest, file_name)
        if len(rows):
            only_part = [] if records else [rows]
        records += len(rows)
        whole += rows.faults.null_count
        trailers += rows.trailers
        names.update({name: len(cells) - cells.null_count for name, cells in rows.columns.items()})
        if len(names) > limits.MAX_FIELDS:
            raise limits.too_wide()
        if len(longest := max(names, key=len, default="")) > limits.MAX_NAME_CHARS:
            raise limits.too_long_name(longest)
        if records > limits.MAX_LINES:
            raise limits.too_many()
        if source.kind == "lists" and records > limits.MAX_LIST_ENTRIES:
            raise limits.too_many_entries()
        evidence.add(rows)
        words.add(rows)
    mapping = place(names, source)
    if records and not names:
        raise Refusal("it holds no JSON object that can be read. Have it delivered again.")
    if records and not found(mapping, source):
        raise Unplaced(list(names), source)
    if isinstance(layout, Statements) and not source.settings.ids_look_like_cards:
        # A statement with no entry has an account too.
        card_like_ids.count(
            evidence.card_like, "account", pa.array([each.account for each in layout.statements], TEXT)
        )
    conventions, agreed = evidence.settle(names, layout.point_is_decimal, file_name), None

    def parts() -> Iterator[Values]:
        for rows in filter(len, only_part or layout.scan(content, source)):
            yield Values(rows.columns, len(rows), source, conventions)

    trailers = control.verify_own_count(layout.stated_records, trailers, records, source)
    if source.control:
        stated = control.stated(source.control, trailers, manifest, source)
        agreed = control.verify(source.control, stated, records, parts())
    doubts.refuse(list(names), mapping, source, words, parts)
    if "stated_balance" in mapping.fields and transactions.can_be_pending(source):
        conventions = conventions.model_copy(
            update={"paid_while_pending": report_arithmetic.paid_while_pending(parts())}
        )
    if isinstance(layout, Statements):
        layout = layout.with_accounts(partial(card_like_ids.masked, "account", shapes=conventions.masked_ids))
    reading = Reading(
        archive=content.archive,
        layout=layout,
        provider_layout=source.provider_layout,
        conventions=conventions,
        optional_fields=[name for name in names if names[name] < whole or name.startswith(UNNAMED)],
        control=agreed,
    )
    return Survey(
        records,
        reading.model_dump_json(exclude_none=True),
        list(names),
        list(mapping.unplaced),
        has_references=source.kind == "transactions" and "merchant_reference" in mapping.fields,
        card_like=+evidence.card_like,
    )


def survey(data: bytes, source: Source, manifest: bytes | None = None, file_name: str = "") -> Survey:
    """Reads the whole file once, to settle all that typing it depends on."""
    if len(data) > limits.MAX_FILE_BYTES:
        raise limits.oversized()
    with refusing_on_failure():
        return _survey(Content.of(data), source, manifest, file_name)


def _records(sent: Rows, source: Source, reading: Reading) -> list[pa.Array]:
    """The columns of `schema`, from `_line` on."""
    layout, conventions, build = reading.layout, reading.conventions, BUILDERS[source.kind]
    rows = masking.mask(sent, source, conventions)
    values = Values(rows.columns, len(rows), source, conventions)
    if source.kind == "transactions":
        values.card_keys = masking.card_keys(sent, rows, values.mapping.unplaced, source.card_key)
    parsed = build(values)
    if conventions.has_cards:
        safer = masking.mask_shifted(sent, rows, values, parsed, layout.cells_may_shift)
        if safer is not rows:
            # Read again from the safer cells. A row's first problem stays.
            rows, values.columns = safer, safer.columns
            parsed = build(values)
    rows = masking.mask_unread(rows, values, parsed)
    whole = rows.faults.is_null()
    if whole.false_count and source.kind == "transactions":
        # A broken row has no values, and so no defaults either.
        children = [only(child, whole) for child in parsed.flatten()]
        parsed = pa.StructArray.from_arrays(children, fields=list(parsed.type))
    raw = layout.raw(rows, masking.masked(sent, rows))
    fields = as_map(rows.columns, len(rows), null=pc.invert(whole))
    return [rows.lines, raw, fields, pc.coalesce(rows.faults, values.problems), values.hints, parsed]


@dataclass
class _Alike:
    """Rows of files that are read alike, which are typed together: small files then cost little each."""

    source: Source
    reading: Reading
    parts: list[Rows] = field(default_factory=list)
    files: list[np.ndarray] = field(default_factory=list)
    ordinals: list[np.ndarray] = field(default_factory=list)

    def batch(self, made: Counter[tuple[int, str]]) -> pa.RecordBatch:
        files, ordinals = pa.array(np.concatenate(self.files)), np.concatenate(self.ordinals)
        *record, parsed = _records(concat(self.parts), self.source, self.reading)
        if self.source.kind == "transactions" and self.source.settings.id_from:
            parsed = generated_ids.numbered(parsed, files, made)
        return pa.RecordBatch.from_arrays([files, ordinals, *record, parsed], schema=schema(self.source.kind))


def read(files: Iterable[tuple[bytes, Source, str]]) -> Iterator[pa.RecordBatch]:
    """The records of surveyed files of one kind. `file` and `ordinal` give their order; batches do not."""
    waiting: dict[object, _Alike] = {}
    made: Counter[tuple[int, str]] = Counter()
    count = cells = 0
    for index, (data, given, stored) in enumerate(files):
        reading, ordinal = Reading.model_validate_json(stored), 0
        source = given.under(reading.provider_layout)
        typing = reading.layout, reading.conventions.model_dump_json()
        settings = source.settings.model_dump_json(), source.timezone, source.card_key
        for rows in reading.layout.scan(Content(data, reading.archive), source):
            if not len(rows):
                continue
            if waiting and (count + len(rows) > BATCH_ROWS or cells > BATCH_CELLS):
                yield from (alike.batch(made) for alike in waiting.values())
                waiting, count, cells = {}, 0, 0
            alike = waiting.setdefault((typing, settings, frozenset(rows.columns)), _Alike(source, reading))
            alike.parts.append(rows)
            alike.files.append(np.full(len(rows), index))
            alike.ordinals.append(np.arange(ordinal, ordinal + len(rows)))
            ordinal, count = ordinal + len(rows), count + len(rows)
            cells += rows.weight
    yield from (alike.batch(made) for alike in waiting.values())


def reread(fields: pa.MapArray, source: Source, reading: str) -> tuple[pa.Array, pa.Array, pa.Array]:
    """The problems, hints and values of one file's stored transactions, under the settings in `source`."""
    first, last = fields.offsets[0].as_py(), fields.offsets[-1].as_py()
    names = fields.keys[first:last].unique().to_pylist()
    columns = {name: pc.map_lookup(fields, pa.scalar(name, TEXT), "first") for name in names}
    conventions = Reading.model_validate_json(reading).conventions
    source = recognised(names, source) or source
    values = Values(masking.without_masked_ids(columns, source), len(fields), source, conventions)
    transactions = BUILDERS["transactions"](values)
    return values.problems, values.hints, transactions
