"""Closes periods. A close marks the end of its batch, so it is judged after all else in it."""

from decimal import Decimal

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.frames import Row, collect, one
from novapay_assets.steps.silver.desk import Desk


def total(silver: DataFrame, period: str) -> Decimal:
    """The period's net, in euros."""
    first = F.lit(f"{period}-01").cast("date")
    entries = silver.where(F.col("business_date").between(first, F.last_day(first)))
    return one(entries.agg(F.sum("net_eur").alias("total")))["total"] or Decimal("0.00")


def _outcome(desk: Desk, close: Row, closed: dict[str, int]) -> tuple[bool, str]:
    if batch := closed.get(close["period"]):
        return False, f"it was closed by batch {batch}"
    if (signed := close["total"]) is None:
        return True, "closed"
    if (found := total(desk.silver, close["period"])) != signed:
        stated = f"{signed:,}".removesuffix("00")
        return False, f"its total is {found:,} EUR, not the {stated} that was signed. Close it again"
    return True, f"closed at {found:,} EUR"


def judged(desk: Desk, due: DataFrame) -> list[Row]:
    """Each close's `decision`, `applied` and `outcome`. A period closes once, so its figures never move."""
    closed, results = desk.past.closes(), []
    for close in collect(due.select("decision", "period", "total").orderBy("decision")):
        applied, outcome = _outcome(desk, close, closed)
        if applied:
            closed[close["period"]] = desk.batch.batch
        results.append({"decision": close["decision"], "applied": applied, "outcome": outcome})
    return results
