"""Closes periods. A close marks the end of its batch, so it is judged after all else in it."""

from decimal import Decimal

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.periods import posting_periods
from novapay_assets.books.routing.state import RoutingState
from novapay_assets.books.tables import SILVER
from novapay_assets.books.views import closes_at
from novapay_assets.lake.engine.frames import Row, collect


def _outcome(state: RoutingState, close: Row, closed: dict[str, int]) -> tuple[bool, str]:
    if batch := closed.get(close["period"]):
        return False, f"it was closed by batch {batch}"
    if close["total"] is None:
        return True, "closed"

    def posted(of: str) -> Decimal:
        # Sail cannot add up a union whose parts describe a column differently.
        new = (part.withColumn("batch", F.lit(state.batch.batch)) for part in state.entries)
        parts = (state.past.upto(SILVER), *new)
        return sum(
            (posting_periods.total(part, close["period"], closed, of) for part in parts), Decimal("0.00")
        )

    def moved(what: str, signed: Decimal) -> tuple[bool, str]:
        return False, f"{what}, not the {f'{signed:,}'.removesuffix('00')} that was signed. Close it again"

    if (total := posted("net_eur")) != close["total"]:
        return moved(f"its total is {total:,} EUR before fees", close["total"])
    if close["fees"] is not None and (fees := posted("fee_eur")) != close["fees"]:
        return moved(f"its fees are {fees:,} EUR", close["fees"])
    return True, f"closed at {total:,} EUR before fees"


def judged(state: RoutingState, due: DataFrame) -> list[Row]:
    """Each close's `decision`, `applied` and `outcome`. A period closes once, so its figures never move."""
    closed, results = closes_at(state.past), []
    for close in collect(due.select("decision", "period", "total", "fees").orderBy("decision")):
        applied, outcome = _outcome(state, close, closed)
        if applied:
            closed[close["period"]] = state.batch.batch
        results.append({"decision": close["decision"], "applied": applied, "outcome": outcome})
    return results
