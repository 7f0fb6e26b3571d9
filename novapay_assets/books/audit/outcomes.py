"""Counts the received records by outcome, for the proof and for `novapay status`.

The counts are sums of postings. A posting is a row that adds 1 or -1 `records` to one `term` of the proof.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.quarantine import events as quarantine
from novapay_assets.books.tables import QUARANTINE_EVENTS, SILVER
from novapay_assets.lake.engine.frames import collect, union
from novapay_assets.lake.snapshot import Snapshot

OUTCOMES = ("booked", "replaced", "voided", "open", "written_off", "superseded", "duplicate")


def posted(rows: DataFrame, term: str | Column, records: int | Column = 1) -> DataFrame:
    """Turns rows into postings that add `records` to `term`."""
    return rows.withColumns({"term": F.lit(term), "records": F.lit(records)})


def negated(rows: DataFrame) -> DataFrame:
    return rows.withColumns({name: -F.col(name) for name in ("amount", "provider_fee")})


def booked(silver: DataFrame) -> DataFrame:
    """Returns postings that add up to the unreversed bookings."""
    return posted(silver, "booked", entries.sign())


def voided_or_replaced(silver: DataFrame) -> DataFrame:
    """Returns postings for the records that were voided or replaced.

    A reinstatement cancels a replacement. A restated record is booked again at once, so it is left out.
    """
    cause = F.col("cause")
    is_reinstatement = cause == "reinstatement"
    undoing = silver.where(
        ((F.col("entry") == "reversal") & cause.isin("replacement", "void")) | is_reinstatement
    )
    outcome = F.when(cause == "void", "voided").otherwise("replaced")
    return posted(negated(undoing), outcome, F.when(is_reinstatement, -1).otherwise(1))


def never_booked(events: DataFrame) -> DataFrame:
    """Returns a posting for each record that is held, or that left quarantine without being booked."""
    return posted(quarantine.last_events(events).where(F.col("status") != "released"), F.col("status"))


def count_outcomes(snapshot: Snapshot) -> dict[str, int]:
    """Returns the number of records with each outcome. Unlike the proof, this does not read bronze."""
    silver, events = snapshot.upto(SILVER), snapshot.upto(QUARANTINE_EVENTS)
    others = union(
        part.select("term", "records") for part in (voided_or_replaced(silver), never_booked(events))
    )
    sums = collect(others.groupBy("term").agg(F.sum("records").alias("records")))
    # This equals the sum of the `booked` postings, but reads only the data files that have a reversal.
    unreversed = silver.count() - 2 * silver.where(F.col("entry") == "reversal").count()
    return dict.fromkeys(OUTCOMES, 0) | {"booked": unreversed} | {row["term"]: row["records"] for row in sums}


def equation(received: int, counts: dict[str, int], fixes: int = 0) -> str:
    """Formats the counts as one equation, with ≠ if they do not add up."""
    terms = (
        f"{count:,} {'held' if outcome == 'open' else outcome.replace('_', ' ')}"
        for outcome, count in counts.items()
        if count or outcome in ("booked", "open")
    )
    moved = f" {'−' if fixes < 0 else '+'} {abs(fixes):,} moved by fixes" if fixes else ""
    sign = "=" if received + fixes == sum(counts.values()) else "≠"
    return f"{received:,} received{moved} {sign} {' + '.join(terms)}"
