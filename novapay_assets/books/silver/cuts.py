"""Undoes what a line did, once the rest of its upload has shown that it was cut."""

from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.silver import restating
from novapay_assets.books.silver.state import RoutingState
from novapay_assets.books.views import booked_at_cut_rates
from novapay_assets.lake.snapshot import taking_file


def take_back(state: RoutingState) -> None:
    """A cut record is voided, or closed if it is held. A booking at a cut rate is converted again."""
    if cut := state.snapshot.taken_back("transactions", after=state.past.batch):
        cause_id = taking_file(cut)
        booked = entries.standing(
            state.silver.where(cause_id.isNotNull()).select("position", "revision", "entry")
        )
        state.reverse(state.compute_once(booked.select("position", cause_id.alias("cause_id"))), "void")
        closed = {"fate": F.lit("superseded"), "codes": F.col("open_rules"), "cause": F.lit("void")}
        state.settle(state.held.where(cause_id.isNotNull()).withColumns(closed | {"cause_id": cause_id}))
    # The whole line's rate may take effect only later, as when it waits for an `accept`.
    if {"fx", "decisions"}.intersection(state.batch.kinds) and (
        due := booked_at_cut_rates(state.snapshot, state.silver)
    ):
        causes = state.compute_once(due.select("position", "cause_id"))
        if not causes.isEmpty():
            restating.restate(state, causes)
