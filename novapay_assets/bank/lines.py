"""Bronze to `bank_lines`. Statements that overlap add no line twice."""

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.bank.statements import series, statements_at
from novapay_assets.ingestion.stored import statements
from novapay_assets.ingestion.tables import BRONZE, values_of
from novapay_assets.lake.batches import Batch, CommitLog, Step
from novapay_assets.lake.engine.frames import file_id_of, first_of, look_up, one
from novapay_assets.lake.schema import BATCH, FILE, LINE, POSITION, RECORD_ID, Table
from novapay_assets.lake.snapshot import Snapshot

BANK_LINES = Table(
    "bank_lines",
    "Each line of the bank's statements, once.",
    (*values_of("bank"), RECORD_ID, FILE, LINE, POSITION, BATCH),
    folder="bank",
)
_MONEY = ("account", "booking_date", "amount", "currency")


def _flat(records: DataFrame) -> DataFrame:
    is_booked = F.coalesce("bank_line.status", F.lit("booked")) == "booked"
    usable = records.where((F.col("kind") == "bank") & F.col("problem").isNull() & is_booked)
    # Sail cannot plan the windows below with a column that it knows to be constant, as `batch` can be.
    return usable.select("bank_line.*", "record_id", "_file", "_line", "position")


def each_once(records: DataFrame) -> DataFrame:
    """Of flat records, the first to state each line. Two equal lines of one statement are two.

    Lines have no id that can be relied on, so they are compared by their values. Each format words a line in
    its own way, so the text counts only within one.
    """
    worded = records.withColumn("words", F.regexp_replace(F.upper(F.coalesce("text", F.lit(""))), r"\s", ""))
    same = (*_MONEY, "format", "words")
    in_statement = F.row_number().over(Window.partitionBy(*same, "statement").orderBy("position"))
    by_format = first_of(worded.withColumn("nth", in_statement), [*same, "nth"], F.col("position"))
    in_format = F.row_number().over(Window.partitionBy(*_MONEY, "format").orderBy("position"))
    firsts = first_of(by_format.withColumn("turn", in_format), [*_MONEY, "turn"], F.col("position"))
    return firsts.select([name for name in BANK_LINES.names if name != "batch"])


def lines_in_bronze(snapshot: Snapshot, after: int = 0) -> DataFrame:
    """What `bank_lines` follows from. A decision is judged before that table has its batch."""
    records = snapshot.upto(BRONZE, after).where(F.col("batch").isin(*snapshot.batches_with("bank"), 0))
    place = F.concat_ws("/", file_id_of("record_id"), "statement")
    flat = _flat(snapshot.without_retracted(records, "bank")).withColumn("statement", place)
    if pages := series(statements_at(snapshot)):
        numbers = {"statement": [f"{id}/{at}" for id, at in pages], "series": list(map(str, pages.values()))}
        flat = look_up(flat, snapshot.lake.frame(pa.table(numbers)), "statement")
        flat = flat.withColumn("statement", F.coalesce("series", "statement"))
    return each_once(flat)


def _add(commit_log: CommitLog, batch: Batch) -> None:
    if "bank" not in batch.kinds:
        return
    snapshot, day = Snapshot(commit_log, batch.batch), F.col("booking_date")
    span = one(_flat(statements(snapshot, "bank")).agg(F.min(day).alias("first"), F.max(day).alias("last")))
    if not span["first"]:
        return
    is_near = day.between(span["first"], span["last"])
    known = snapshot.upto(BANK_LINES).where(is_near & (F.col("batch") < batch.batch))
    # No record of these days is older than their first line, or than one that is taken back.
    since = one(snapshot.lake.read(BANK_LINES).where(is_near).agg(F.min("batch").alias("batch")))["batch"]
    lines = lines_in_bronze(snapshot, (since or batch.batch) - 1).where(is_near)
    commit_log.lake.put(
        BANK_LINES, batch.batch, lines.join(known.select("position"), "position", "left_anti")
    )


STEP = Step("bank_lines", (BANK_LINES,), _add)
