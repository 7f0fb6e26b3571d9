"""Converts bookings again, at the rate now known for their date."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries, pricing
from novapay_assets.books.routing.state import RoutingState
from novapay_assets.reference.tables import FX_RATES

_QUOTES = (*pricing.QUOTES, "settled_rate", "settled_rate_date")


def restate(state: RoutingState, causes: DataFrame) -> DataFrame:
    """`causes` has `position` and `cause_id`. Gives each position, with a `new_refusal` if it stays."""
    booked = entries.standing(state.entries_of(causes)).drop("cause_id").join(causes, "position", "inner")
    old = state.compute_once(booked.withColumnsRenamed({name: f"old_{name}" for name in _QUOTES}))
    same = F.lit(True)
    for name in _QUOTES:
        same &= F.col(name).eqNullSafe(F.col(f"old_{name}"))
    has_none = F.col("applied_rate").isNull() | F.col("settled_rate").isNull()
    refusal = F.when(has_none, "no rate is known for its date").when(
        same, "it is booked at the rate now known"
    )
    quoted = pricing.with_quotes(
        old, pricing.rates_for(old, state.snapshot.upto(FX_RATES), state.batch.config.fx)
    )
    repriced = state.compute_once(quoted.withColumn("new_refusal", refusal))
    moved = repriced.where(F.col("new_refusal").isNull())
    state.reverse(moved, "restatement")
    state.entries.append(state.compute_once(entries.restatements(moved)))
    return repriced.select("position", "new_refusal")
