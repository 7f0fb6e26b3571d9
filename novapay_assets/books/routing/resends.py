"""Feeds with `on_conflict = "latest"`: each sound resend with other values takes the booking's place."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books.defaults import Getter, in_struct
from novapay_assets.ingestion.tables import ID


def stage(get: Getter) -> Column:
    """How far a record is from final: 0 if it is final, 1 if provisional, and 2 if pending.

    A record replaces a booking of a higher stage with no decision, and never one of a lower stage.
    """
    return F.when(get("status") == "pending", 2).when(get("is_provisional"), 1).otherwise(0).cast("long")


def in_turn(examined: DataFrame) -> DataFrame:
    """`position`, `resend_fate` and `replaces`, for the records that share their id with another."""
    records = examined.select(
        *ID,
        *("position", "fingerprint", "booked", "booked_position", "booked_stage"),
        (F.size("broken") == 0).alias("sound"),
        stage(in_struct("transaction")).alias("stage"),
    )
    shared = records.groupBy(*ID).agg(((F.count("*") > 1) | (F.count("booked") > 0)).alias("shared"))
    contested = records.join(shared.where("shared"), ID, "left_semi")

    position, fingerprint, fit = F.col("position"), F.col("fingerprint"), F.col("fit")
    in_order = Window.partitionBy(*ID).orderBy("position")
    earlier = in_order.rowsBetween(Window.unboundedPreceding, -1)
    whole = in_order.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    # Twins are equal records that are held between the same two sound ones.
    twins = Window.partitionBy(*ID, "fingerprint", "fit", "fit_before").orderBy("position")
    # A record that was held must not undo one that came after it.
    is_older = (position < F.col("booked_position")) & (F.col("stage") >= F.col("booked_stage"))
    is_outdated = F.col("stage") > F.least("booked_stage", F.min("stage").over(whole))
    contested = contested.withColumn("is_stale", F.coalesce(is_older, F.lit(False)) | is_outdated)
    is_stale = F.col("is_stale")
    ranked = contested.withColumn("fit", F.col("sound") & ~is_stale).withColumns(
        {
            "standing": F.coalesce(
                F.last(F.when(fit, fingerprint), ignorenulls=True).over(earlier), "booked"
            ),
            "fit_before": F.max(F.when(fit, position)).over(earlier),
            "last_fit": F.max(F.when(fit, position)).over(whole),
        }
    )
    repeats = (fingerprint == F.col("standing")) | (
        fingerprint.isNotNull() & (F.row_number().over(twins) > 1)
    )
    resend_fate = (
        F.when(repeats, "duplicate")
        .when(fit, "booked")
        .when(is_stale | (position < F.col("last_fit")), "superseded")
        .otherwise("open")
    )
    is_booked = F.col("resend_fate") == "booked"
    last_booked = F.coalesce(F.max(F.when(is_booked, position)).over(earlier), "booked_position")
    return ranked.withColumn("resend_fate", resend_fate).select(
        "position", "resend_fate", F.when(is_booked, last_booked).alias("replaces")
    )
