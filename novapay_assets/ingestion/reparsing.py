"""Parses transactions again from the fields that bronze keeps, under a later batch's settings.

Silver uses this to release the records that a wrong setting had caused to be held.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.folders import COLUMNS
from novapay_assets.ingestion.landing.paths import Place
from novapay_assets.ingestion.mapping import generated_ids
from novapay_assets.ingestion.reader import reading
from novapay_assets.ingestion.reader.source import source_of
from novapay_assets.ingestion.tables import BRONZE, TRANSACTION
from novapay_assets.lake.engine.frames import file_id_of, spark_schema
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import FILES

_REREAD_SCHEMA = pa.schema(
    [
        ("position", pa.int64()),
        ("new_problem", pa.string()),
        ("new_hint", pa.string()),
        ("new_transaction", TRANSACTION),
    ]
)


def _with_repeats_numbered(old_and_new: DataFrame) -> DataFrame:
    """Numbers the generated ids that repeat within a file, as the reader does when it reads a whole file.

    A record whose generated id has not changed keeps the number that it had.
    """
    new, old = F.col("new_transaction.transaction_id"), F.col("transaction.transaction_id")
    file_id = file_id_of("record_id")
    number = F.row_number().over(Window.partitionBy(file_id, new).orderBy("position"))
    is_generated = new.rlike(generated_ids.GENERATED_ID)
    transaction_id = (
        F.when(is_generated & old.startswith(new), old)
        .when(is_generated & (F.col("number") > 1), F.concat_ws("-", new, F.col("number").cast("string")))
        .otherwise(new)
    )
    # Card numbers are masked in bronze's fields, so the tokens in `keyed_extra` cannot be computed again.
    kept = {"transaction_id": transaction_id, "keyed_extra": F.col("transaction.keyed_extra")}
    values = {name: F.col(f"new_transaction.{name}") for name in TRANSACTION.names} | kept
    struct = F.struct(*(value.alias(name) for name, value in values.items()))
    return old_and_new.withColumn("number", number).withColumn("new_transaction", struct)


def with_reparsed_values(snapshot: Snapshot, held: DataFrame, to_reread: DataFrame) -> DataFrame:
    """Adds `is_reread`, `new_problem`, `new_hint` and `new_transaction` to the held records.

    Only the records whose `position` is in `to_reread` are parsed. The others get nulls.
    """
    current = snapshot.commit_log.batch(snapshot.batch)
    settings = current.config
    types = tuple(current.types)
    # An old batch that is computed again must not read the columns that were declared after it.
    later = tuple(name for name in COLUMNS["transactions"] if name not in current.columns)

    def reread(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for group in pa.table(batch).group_by(["feed", "reading"]).aggregate([]).to_pylist():
                rows = batch.filter(
                    (pc.field("feed") == group["feed"]) & (pc.field("reading") == group["reading"])
                )
                source = source_of(Place("transactions", group["feed"]), settings, None)
                source = replace(source, types=types, later_columns=later)
                values = reading.reread(rows["fields"], source, group["reading"])
                yield pa.record_batch([rows["position"], *values], schema=_REREAD_SCHEMA)

    files = snapshot.upto(FILES).select(F.col("path").alias("_file"), "batch", "reading")
    values = (
        snapshot.before.upto(BRONZE)
        .where(F.col("fields").isNotNull())
        .join(to_reread, "position", "left_semi")
        .join(files, ["_file", "batch"], "inner")
        .select("position", "feed", "reading", "fields")
        .mapInArrow(reread, spark_schema(_REREAD_SCHEMA))
    )
    return _with_repeats_numbered(held.join(values.withColumn("is_reread", F.lit(True)), "position", "left"))
