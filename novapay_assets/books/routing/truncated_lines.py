"""Undoes what a line did, once the rest of its upload has shown that it was cut."""

from datetime import timedelta
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.decisions import restating
from novapay_assets.books.routing.state import RoutingState
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import collect, first_of
from novapay_assets.lake.snapshot import Snapshot, retracted_from
from novapay_assets.reference.tables import FX_RATES


def _replaced_by(silver: DataFrame, standing: DataFrame, cut_file: Column) -> DataFrame:
    """The reversals of the bookings that cut records replaced, for the ids for which a cut record stands."""
    cut = silver.where(cut_file.isNotNull()).select(F.col("record_id").alias("cause_id"))
    is_replaced = (F.col("entry") == "reversal") & (F.col("cause") == "replacement") & cut_file.isNull()
    replaced = (
        silver.where(is_replaced)
        .join(cut, "cause_id", "left_semi")
        .join(standing.select(*ID), ID, "left_semi")
    )
    return first_of(replaced, ID, F.desc("position"), F.desc("revision"))


def _void(state: RoutingState, cut_file: Column) -> None:
    own = state.silver.where(cut_file.isNotNull()).select(*ID, "position", "revision", "entry")
    standing = state.compute_once(entries.standing(own).withColumn("cause_id", cut_file))
    if not standing.isEmpty():
        back = state.compute_once(entries.reinstatements(_replaced_by(state.silver, standing, cut_file)))
        state.reverse(standing.select("position", "cause_id"), "void")
        state.entries.append(back)
    closed = {"fate": F.lit("superseded"), "codes": F.col("open_rules"), "cause": F.lit("void")}
    state.settle(state.held.where(cut_file.isNotNull()).withColumns(closed | {"cause_id": cut_file}))


def booked_at_cut_rates(snapshot: Snapshot, silver: DataFrame) -> DataFrame | None:
    """The standing entries that a quote converted which was taken back, with its file as `cause_id`."""
    if not (quotes := snapshot.retracted_rows(FX_RATES)):
        return None
    cut = snapshot.retracted("fx")
    quotes = quotes.select(
        "currency", "rate_date", F.col("rate").alias("applied_rate"), retracted_from(cut).alias("cause_id")
    )
    in_effect = snapshot.upto(FX_RATES).select("currency", "rate_date", F.col("rate").alias("applied_rate"))
    key = ["currency", "rate_date", "applied_rate"]
    wrong = quotes.join(in_effect, key, "left_anti").groupBy(*key).agg(F.min("cause_id").alias("cause_id"))
    if not (days := [row["rate_date"] for row in collect(wrong.select("rate_date").distinct())]):
        return None
    # Naming the days lets the engine skip the rest of the books. No rate is carried for a month.
    near = reduce(or_, (F.col("business_date").between(day, day + timedelta(31)) for day in days))
    candidates = silver.where(near).drop("cause_id")
    settled = wrong.toDF("settled_currency", "settled_rate_date", "settled_rate", "cause_id")
    by_own = wrong.join(candidates, key, "inner")
    by_settled = settled.join(candidates.join(wrong, key, "left_anti"), settled.columns[:3], "inner")
    # The currency and the day are those of the quote, whichever of the entry's it is.
    named = by_settled.withColumns(
        {"currency": F.col("settled_currency"), "rate_date": F.col("settled_rate_date")}
    )
    return entries.standing(by_own.unionByName(named))


def _convert_again(state: RoutingState) -> None:
    if due := booked_at_cut_rates(state.snapshot, state.silver):
        causes = state.compute_once(due.select("position", "cause_id"))
        if not causes.isEmpty():
            restating.restate(state, causes)


def take_back(state: RoutingState) -> None:
    """A cut record is voided, or closed if it is held. A booking at a cut rate is converted again."""
    if cut := state.snapshot.retracted("transactions", after=state.past.batch):
        _void(state, retracted_from(cut))
    # The whole line's rate may take effect only later, as when it waits for an `accept`.
    if {"fx", "decisions"}.intersection(state.batch.kinds):
        _convert_again(state)
