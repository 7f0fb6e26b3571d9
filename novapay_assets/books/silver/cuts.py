"""Undoes what a line did, once the rest of its upload has shown that it was cut."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.silver import restating
from novapay_assets.books.silver.state import RoutingState
from novapay_assets.books.views import booked_at_cut_rates
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.snapshot import taking_file
from novapay_assets.reference.versions import first_of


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


def _convert_again(state: RoutingState) -> None:
    if due := booked_at_cut_rates(state.snapshot, state.silver):
        causes = state.compute_once(due.select("position", "cause_id"))
        if not causes.isEmpty():
            restating.restate(state, causes)


def take_back(state: RoutingState) -> None:
    """A cut record is voided, or closed if it is held. A booking at a cut rate is converted again."""
    if cut := state.snapshot.taken_back("transactions", after=state.past.batch):
        _void(state, taking_file(cut))
    # The whole line's rate may take effect only later, as when it waits for an `accept`.
    if {"fx", "decisions"}.intersection(state.batch.kinds):
        _convert_again(state)
