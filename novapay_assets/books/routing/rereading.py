"""A feed's open records are read again when its settings change, or the declared types or columns do."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books.routing.fingerprints import digest
from novapay_assets.folders import COLUMNS
from novapay_assets.ingestion.landing.paths import Place
from novapay_assets.ingestion.mapping import generated_ids
from novapay_assets.ingestion.reader import reading
from novapay_assets.ingestion.reader.source import source_of
from novapay_assets.ingestion.tables import BRONZE, TRANSACTION
from novapay_assets.lake.engine.frames import file_id_of, spark_schema
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import FILES

_REREAD = pa.schema(
    [
        ("position", pa.int64()),
        ("new_problem", pa.string()),
        ("new_hint", pa.string()),
        ("new_transaction", TRANSACTION),
    ]
)


def _with_repeats_numbered(both: DataFrame) -> DataFrame:
    """As the reader does with the made ids of a whole file. A record that had its number keeps it."""
    new, old = F.col("new_transaction.transaction_id"), F.col("transaction.transaction_id")
    file_id = file_id_of("record_id")
    number = F.row_number().over(Window.partitionBy(file_id, new).orderBy("position"))
    is_made = new.rlike(generated_ids.MADE)
    id = (
        F.when(is_made & old.startswith(new), old)
        .when(is_made & (F.col("number") > 1), F.concat_ws("-", new, F.col("number").cast("string")))
        .otherwise(new)
    )
    # Bronze's fields are masked, so a card's token cannot be made from them again.
    kept = {"transaction_id": id, "keyed_extra": F.col("transaction.keyed_extra")}
    values = {name: F.col(f"new_transaction.{name}") for name in TRANSACTION.names} | kept
    struct = F.struct(*(value.alias(name) for name, value in values.items()))
    return both.withColumn("number", number).withColumn("new_transaction", struct)


def reread_under_new_settings(snapshot: Snapshot, held: DataFrame) -> DataFrame:
    """The held candidates, with new values and `amended` where the batch's settings read them otherwise."""
    if snapshot.batch == 1:
        return held
    this, before = map(snapshot.commit_log.batch, (snapshot.batch, snapshot.batch - 1))
    new, old = this.config, before.config
    knows_more = (this.types, this.columns) != (before.types, before.columns)
    if (new.feeds, new.folders, new.layouts) == (old.feeds, old.folders, old.layouts) and not knows_more:
        return held
    changed = [feed for feed in snapshot.feeds if knows_more or not new.reads_like(old, feed)]
    if not changed:
        return held

    types, later = (
        tuple(this.types),
        tuple(name for name in COLUMNS["transactions"] if name not in this.columns),
    )

    def reread(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for group in pa.table(batch).group_by(["feed", "reading"]).aggregate([]).to_pylist():
                rows = batch.filter(
                    (pc.field("feed") == group["feed"]) & (pc.field("reading") == group["reading"])
                )
                source = source_of(Place("transactions", group["feed"]), new, None)
                source = replace(source, types=types, later_columns=later)
                values = reading.reread(rows["fields"], source, group["reading"])
                yield pa.record_batch([rows["position"], *values], schema=_REREAD)

    # What a person has decided outranks a setting.
    due = held.where(F.col("feed").isin(changed) & F.col("decided_by").isNull()).select("position")
    files = snapshot.upto(FILES).select(F.col("path").alias("_file"), "batch", "reading")
    values = (
        snapshot.before.upto(BRONZE)
        .where(F.col("fields").isNotNull())
        .join(due, "position", "left_semi")
        .join(files, ["_file", "batch"], "inner")
        .select("position", "feed", "reading", "fields")
        .mapInArrow(reread, spark_schema(_REREAD))
    )
    both = _with_repeats_numbered(held.join(values.withColumn("is_reread", F.lit(True)), "position", "left"))
    differs = F.col("is_reread").isNotNull() & ~(
        F.col("problem").eqNullSafe(F.col("new_problem"))
        & digest("transaction").eqNullSafe(digest("new_transaction"))
    )
    amended = both.where(differs).withColumns(
        {
            "problem": F.col("new_problem"),
            "hint": F.col("new_hint"),
            "transaction": F.col("new_transaction"),
            "cause": F.lit("settings"),
            "amended": F.lit(True),
        }
    )
    return both.where(~differs).select(held.columns).unionByName(amended.select(held.columns))
