"""Converts bookings again, at the rate now known for their date."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.silver.state import RoutingState
from novapay_assets.reference import fx
from novapay_assets.reference.tables import FX_RATES


def restate(state: RoutingState, causes: DataFrame) -> DataFrame:
    """`causes` has `position` and `cause_id`. Gives each position, with a `new_refusal` if it stays."""
    booked = entries.standing(state.entries_of(causes)).drop("cause_id").join(causes, "position", "inner")
    old = state.compute_once(booked.withColumnsRenamed({name: f"old_{name}" for name in entries.QUOTE}))
    same = F.lit(True)
    for name in entries.QUOTE:
        same &= F.col(name).eqNullSafe(F.col(f"old_{name}"))
    refusal = F.when(F.col("applied_rate").isNull(), "no rate is known for its date").when(
        same, "it is booked at the rate now known"
    )
    quoted = fx.with_rate(old, fx.booking_rates(old, state.snapshot.upto(FX_RATES), state.batch.config.fx))
    repriced = state.compute_once(quoted.withColumn("new_refusal", refusal))
    moved = repriced.where(F.col("new_refusal").isNull())
    state.reverse(moved, "restatement")
    state.entries.append(state.compute_once(entries.restatements(moved)))
    return repriced.select("position", "new_refusal")
