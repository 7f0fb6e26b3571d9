"""What became of the records received, as postings: rows that add 1 or -1 `records` to a `term`."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.quarantine import events as quarantine
from novapay_assets.books.tables import QUARANTINE_EVENTS, SILVER
from novapay_assets.lake.engine.frames import collect, union
from novapay_assets.lake.snapshot import Snapshot

OUTCOMES = ("booked", "replaced", "voided", "open", "written_off", "superseded", "duplicate")


def posted(rows: DataFrame, term: str | Column, records: int | Column = 1) -> DataFrame:
    return rows.withColumns({"term": F.lit(term), "records": F.lit(records)})


def negated(rows: DataFrame) -> DataFrame:
    return rows.withColumns({name: -F.col(name) for name in ("amount", "provider_fee")})


def booked(silver: DataFrame) -> DataFrame:
    return posted(silver, "booked", entries.sign())


def undone(silver: DataFrame) -> DataFrame:
    """Posts the records that were voided or replaced. A restated one is booked again, so it is left out."""
    cause = F.col("cause")
    is_back = cause == "reinstatement"
    moves = silver.where(((F.col("entry") == "reversal") & cause.isin("replacement", "void")) | is_back)
    fate = F.when(cause == "void", "voided").otherwise("replaced")
    return posted(negated(moves), fate, F.when(is_back, -1).otherwise(1))


def kept_out(events: DataFrame) -> DataFrame:
    return posted(quarantine.last_events(events).where(F.col("status") != "released"), F.col("status"))


def count_outcomes(snapshot: Snapshot) -> dict[str, int]:
    """The proof's counts alone, which need neither bronze nor an amount."""
    silver, events = snapshot.upto(SILVER), snapshot.upto(QUARANTINE_EVENTS)
    others = union(each.select("term", "records") for each in (undone(silver), kept_out(events)))
    sums = collect(others.groupBy("term").agg(F.sum("records").alias("records")))
    # This equals the sum of `booked`, and reads only the files that have a reversal.
    standing = silver.count() - 2 * silver.where(F.col("entry") == "reversal").count()
    return dict.fromkeys(OUTCOMES, 0) | {"booked": standing} | {row["term"]: row["records"] for row in sums}


def equation(received: int, fates: dict[str, int], fixes: int = 0) -> str:
    """The proof's counts in one line. It shows ≠ if they do not add up."""
    terms = (
        f"{count:,} {'held' if fate == 'open' else fate.replace('_', ' ')}"
        for fate, count in fates.items()
        if count or fate in ("booked", "open")
    )
    moved = f" {'−' if fixes < 0 else '+'} {abs(fixes):,} moved by fixes" if fixes else ""
    sign = "=" if received + fixes == sum(fates.values()) else "≠"
    return f"{received:,} received{moved} {sign} {' + '.join(terms)}"
