"""Keeps the stored `customer_scd2` up to date. Customers are dealt over files, and few of those change."""

from math import ceil, log2

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.delta import data_files
from novapay_assets.lake.delta.replacing import Labelled
from novapay_assets.lake.engine.frames import collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import CUSTOMER_SCD2
from novapay_assets.reference.views import customers_at

# A file has about this many rows, and up to twice as many before all are dealt again.
FILE_ROWS = 20_000


def _bucket(buckets: int) -> Column:
    """Such as 3-of-64."""
    number = F.pmod(F.xxhash64("customer_id"), F.lit(buckets))
    return F.concat(number.cast("string"), F.lit(f"-of-{buckets}"))


def redraw(snapshot: Snapshot, named: DataFrame) -> None:
    """Writes the files again that have one of these customers."""
    lake = snapshot.lake
    files = data_files.files_of(delta := lake.delta(CUSTOMER_SCD2))
    redrawn = lake.compute_once(customers_at(snapshot, named))
    others = lake.read(CUSTOMER_SCD2)
    # Files that a rebuild wrote have no label.
    counts = {data_files.label_of(file).partition("-of-")[2] for file in files}
    buckets = int(count) if len(counts) == 1 and (count := counts.pop()) else 0
    if (rows := delta.count() or redrawn.count()) < 2 * FILE_ROWS * buckets:
        touched = [
            row["bucket"] for row in collect(named.select(_bucket(buckets).alias("bucket")).distinct())
        ]
        others, replaced = others.where(_bucket(buckets).isin(touched)), Labelled(set(touched))
    else:
        buckets, replaced = 2 ** ceil(log2(max(rows / FILE_ROWS, 1))), None
    both = others.join(named, "customer_id", "left_anti").unionByName(redrawn)
    lake.replace(
        CUSTOMER_SCD2, both.withColumn("bucket", _bucket(buckets)), replaced=replaced, label="bucket"
    )
