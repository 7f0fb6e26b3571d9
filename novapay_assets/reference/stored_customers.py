"""Keeps the stored `customer_scd2` table up to date.

Customers are hashed into buckets, with one data file for each, so a batch rewrites only the files of the
customers that it changes.
"""

from math import ceil, log2

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.delta import data_files
from novapay_assets.lake.delta.replacing import Labelled
from novapay_assets.lake.engine.frames import collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import CUSTOMER_SCD2
from novapay_assets.reference.views import customers_at

# The target number of rows in a file. At twice this average, the table is split into more buckets.
FILE_ROWS = 20_000


def _bucket(buckets: int) -> Column:
    """Returns the label of a customer's bucket, such as 3-of-64."""
    number = F.pmod(F.xxhash64("customer_id"), F.lit(buckets))
    return F.concat(number.cast("string"), F.lit(f"-of-{buckets}"))


def rewrite_customers(snapshot: Snapshot, customer_ids: DataFrame) -> None:
    """Computes these customers' histories again, and rewrites the data files that hold them."""
    lake = snapshot.lake
    files = data_files.files_of(delta := lake.delta(CUSTOMER_SCD2))
    new_rows = lake.compute_once(customers_at(snapshot, customer_ids))
    kept_rows = lake.read(CUSTOMER_SCD2)
    # Files written by a rebuild have no label. `buckets` is then 0, and the whole table is rewritten.
    bucket_counts = {data_files.label_of(file).partition("-of-")[2] for file in files}
    buckets = int(count) if len(bucket_counts) == 1 and (count := bucket_counts.pop()) else 0
    if (rows := delta.count() or new_rows.count()) < 2 * FILE_ROWS * buckets:
        touched = [
            row["bucket"] for row in collect(customer_ids.select(_bucket(buckets).alias("bucket")).distinct())
        ]
        kept_rows, replaced = kept_rows.where(_bucket(buckets).isin(touched)), Labelled(set(touched))
    else:
        buckets, replaced = 2 ** ceil(log2(max(rows / FILE_ROWS, 1))), None
    all_rows = kept_rows.join(customer_ids, "customer_id", "left_anti").unionByName(new_rows)
    lake.replace(
        CUSTOMER_SCD2, all_rows.withColumn("bucket", _bucket(buckets)), replaced=replaced, label="bucket"
    )
