"""What the rows of format 2, which release 0.2.0 wrote, lack of today's tables."""

from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.engine.frames import look_up
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import BATCHES, FILES

_CASELESS = ("channel", "customer_segment", "customer_risk_level", "customer_kyc_status")


def migrate(lake: Lake) -> None:
    batches = lake.read(BATCHES)
    caseless = F.coalesce("caseless", F.array(*map(F.lit, _CASELESS)))
    lake.replace(BATCHES, batches.withColumn("caseless", caseless))

    referring = lake.read(BRONZE).where(F.col("transaction.merchant_reference").isNotNull())
    marks = referring.select(F.col("_file").alias("path"), "batch", F.lit(True).alias("found")).distinct()
    files = look_up(lake.read(FILES), lake.compute_once(marks), ["path", "batch"])
    lake.replace(FILES, files.withColumn("has_references", F.col("found").isNotNull()))
