"""The small tables that say what was known when. The driver reads and writes them without an engine."""

import pyarrow as pa

from novapay_assets.lake.schema import ARRIVED_AT, BATCH, COUNT, FEED, FLAG, TEXT, TEXTS, TIME, Table, column

BATCHES = Table(
    "batches",
    "One row per batch, with all that it depends on besides bronze.",
    (
        BATCH,
        column("started_at", TIME, "The batch's clock: no step reads another."),
        column("kinds", TEXTS, "The landing folders from which it brought records, or took some back."),
        column("records", COUNT, "The records that it brought."),
        column("settings", TEXT, "The settings in force with their defaults, as JSON."),
        column("currencies", TEXTS, "The known currencies. ISO's list moves; a batch's answer must not."),
        column("policy", TEXT, "The text of the risk policy in force."),
        column("policy_version", TEXT, "That policy's hash."),
        column("version", TEXT, "The version of NOVAPAY that read its files."),
        column("rules", TEXTS, "The codes of the rules in force."),
        column("types", TEXTS, "The types of transaction that it knew."),
        column("columns", TEXTS, "The columns of a transaction that it knew."),
        column("features", TEXTS, "The features that its scores have. Any other is null in them."),
        column("reader_since", COUNT, "The first batch that was read by this version, with these columns."),
        column("format", COUNT, "The lake's format when it ran."),
        column("caseless", TEXTS, "The features that its policy compared without regard to letter case."),
    ),
)

COMMITS = Table(
    "commits",
    "One row per step and batch. A step's rows exist only once it is here.",
    (
        column("step", TEXT, "The step, named as its asset where it has one."),
        BATCH,
        column("finished_at", TIME, "When the step committed."),
    ),
)

_RANGE = pa.struct([("file_id", TEXT), ("first", COUNT), ("last", COUNT)])

FILES = Table(
    "files",
    "The file registry: what became of each file that landed.",
    (
        column("path", TEXT, "The file's path in landing."),
        column("sha256", TEXT, "The hash of its content; null if it could not be read."),
        column("size", COUNT, "The bytes that were hashed."),
        column("kind", TEXT, "Its landing folder."),
        FEED,
        column("status", TEXT, "ingested, duplicate or refused."),
        column("reason", TEXT, "Why it was refused, or which file it repeats."),
        column("records", COUNT, "The records that it added to bronze."),
        column("file_id", TEXT, "What the ids of its records start with. It stays the same as a file grows."),
        column(
            "records_before", COUNT, "If it had grown, or was cut into batches: its records before these."
        ),
        column("taken_back", COUNT, "How many earlier records it showed to be of an upload that was cut."),
        column(
            "takes_back", pa.list_(_RANGE), "Those records: their file, and their first and last position."
        ),
        column("reading", TEXT, "How it was read, as JSON: format, encoding, separator, date order, marks."),
        column("field_names", TEXTS, "The fields that it has, as it spells them."),
        column("new_fields", TEXTS, "Fields with no meaning here that its feed or folder never had before."),
        column("has_references", FLAG, "Whether its transactions can have a merchant_reference."),
        column("voids", TEXTS, "The file_id of each file that it voids. Those may land again."),
        column("stamp", TEXT, "Its size and times when listed, to see a change without reading it."),
        column("tried_with", TEXT, "A hash of the settings and version that it was read with."),
        ARRIVED_AT,
        BATCH,
    ),
)
