"""Whether each received record has exactly one fate, with its amount."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import quarantine
from novapay_assets.ingestion.transaction_types import SIGNS
from novapay_assets.lake.frames import look_up, null
from novapay_assets.lake.schema import AMOUNT, FLAG, TEXT


def _sightings(rows: DataFrame, place: Column, **columns: Column) -> DataFrame:
    absent = {"amount": null(AMOUNT), "currency": null(TEXT), "flag": null(FLAG)}
    named = (value.alias(name) for name, value in (absent | columns).items())
    return rows.select("record_id", place.alias("place"), *named)


def is_priced_right() -> Column:
    """Within rounding of amount × rate. Doubles suffice to see damage, and share no code with booking."""
    amount_eur = F.col("amount_eur")
    exact = F.col("amount").cast("double") * F.col("applied_rate").cast("double")
    converted = F.abs(amount_eur.cast("double") - exact) <= 0.005 + 1e-8 * (1 + F.abs(exact))
    # An undeclared type has no sign, and so no right price.
    declared = F.coalesce(*(F.when(F.col("type") == name, sign) for name, sign in SIGNS.items()))
    sign = declared * F.when(F.col("status") == "declined", 0).otherwise(1)
    return F.coalesce(converted & (F.col("net_eur") == amount_eur * sign), F.lit(False))


def faults(bronze: DataFrame, silver: DataFrame, events: DataFrame) -> DataFrame:
    """`record_id` and `fault`, for each record that is not accounted for.

    Records are matched one by one: a count, or even a sum, passes when one row is lost and another doubled.
    """
    amended = events.where("amended").select("position", F.lit(True).alias("was_amended")).distinct()
    held = look_up(quarantine.last_events(events), amended, "position")
    stated = {name: F.col(f"transaction.{name}") for name in ("amount", "currency")}
    is_reversal = F.col("entry") == "reversal"
    sightings = (
        _sightings(bronze, F.lit("bronze"), **stated)
        .unionByName(_sightings(held, F.col("status"), **stated, flag=F.col("was_amended")))
        .unionByName(
            _sightings(
                silver,
                F.col("entry"),
                amount=F.when(is_reversal, -F.col("amount")).otherwise(F.col("amount")),
                currency=F.col("currency"),
                flag=is_priced_right(),
            )
        )
    )

    place = F.col("place")
    in_bronze, in_silver = place == "bronze", place.isin("booking", "reversal", "correction")
    in_quarantine = ~in_bronze & ~in_silver
    value = F.concat_ws(" ", F.col("currency"), F.col("amount").cast("string"))
    records = sightings.groupBy("record_id").agg(
        F.count_if(in_bronze).alias("received"),
        F.count_if(place == "booking").alias("bookings"),
        F.count_if(place == "reversal").alias("reversals"),
        F.count_if(in_silver).alias("entries"),
        F.count_if(in_quarantine & (place != "released")).alias("kept_out"),
        F.count_if(in_silver & ~F.col("flag")).alias("mispriced"),
        F.max(F.when(in_bronze, value)).alias("as_received"),
        F.max(F.when(in_quarantine, value)).alias("as_held"),
        F.max(F.when(in_quarantine & F.col("flag"), value)).alias("as_fixed"),
        F.min(F.when(in_silver, value)).alias("least_booked"),
        F.max(F.when(in_silver, value)).alias("most_booked"),
    )

    fates = (F.col("entries") > 0).cast("int") + F.col("kept_out")
    standing = F.col("entries") - 2 * F.col("reversals")
    due = F.coalesce("as_fixed", "as_received")
    fault = (
        F.when(F.col("received") == 0, "not in bronze")
        .when(F.col("received") > 1, "twice in bronze")
        .when(fates == 0, "in neither silver nor quarantine")
        .when(fates > 1, "in both silver and quarantine")
        .when((F.col("bookings") > 1) | (standing > 1), "booked twice")
        .when(standing < 0, "reversed without a booking")
        .when((F.col("least_booked") != due) | (F.col("most_booked") != due), "booked with another amount")
        .when(F.col("as_held") != due, "held with another amount")
        .when(
            F.col("mispriced") > 0,
            "amount_eur or net_eur does not follow from its amount, rate and type",
        )
    )
    return records.select("record_id", fault.alias("fault")).where(F.col("fault").isNotNull())
