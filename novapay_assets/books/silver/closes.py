"""Closes periods. A close marks the end of its batch, so it is judged after all else in it."""

from decimal import Decimal

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.silver.state import RoutingState
from novapay_assets.books.views import closes_at
from novapay_assets.lake.frames import Row, collect, one


def total(silver: DataFrame, period: str) -> Decimal:
    """The period's net, in euros and before fees."""
    first = F.lit(f"{period}-01").cast("date")
    entries = silver.where(F.col("business_date").between(first, F.last_day(first)))
    return one(entries.agg(F.sum("net_eur").alias("total")))["total"] or Decimal("0.00")


def _outcome(state: RoutingState, close: Row, closed: dict[str, int]) -> tuple[bool, str]:
    if batch := closed.get(close["period"]):
        return False, f"it was closed by batch {batch}"
    if (signed := close["total"]) is None:
        return True, "closed"
    # Sail cannot add up a union whose parts describe a column differently.
    if (found := sum(total(part, close["period"]) for part in state.silver_parts)) != signed:
        stated = f"{signed:,}".removesuffix("00")
        return (
            False,
            f"its total is {found:,} EUR before fees, not the {stated} that was signed. Close it again",
        )
    return True, f"closed at {found:,} EUR before fees"


def judged(state: RoutingState, due: DataFrame) -> list[Row]:
    """Each close's `decision`, `applied` and `outcome`. A period closes once, so its figures never move."""
    closed, results = closes_at(state.past), []
    for close in collect(due.select("decision", "period", "total").orderBy("decision")):
        applied, outcome = _outcome(state, close, closed)
        if applied:
            closed[close["period"]] = state.batch.batch
        results.append({"decision": close["decision"], "applied": applied, "outcome": outcome})
    return results
