"""Shows how a rebuild would change the totals of closed periods."""

from pyspark.sql import functions as F

from novapay_assets.books.periods.posting_periods import Closes, total
from novapay_assets.books.tables import SILVER
from novapay_assets.ingestion.stored import usable_values
from novapay_assets.lake.snapshot import Snapshot


def is_signed(snapshot: Snapshot, period: str) -> bool:
    """Returns whether this batch's close of the period states a total, and so applies only at that total."""
    closes = usable_values(snapshot, "decisions").where(F.col("action") == "close")
    return closes.where((F.col("period") == period) & F.col("amount").isNull()).isEmpty()


def moves(stored: Snapshot, rebuilt: Snapshot, period: str, closes: Closes) -> list[str]:
    """Describes how a rebuild would change a closed period's total. The list is empty if it would not.

    Two totals are compared: the one at the close, and today's, which includes the late entries.
    """
    found, closed_by = [], closes[period]
    for batch in sorted({closed_by, stored.batch}):
        books = (Snapshot(version.commit_log, batch).upto(SILVER) for version in (stored, rebuilt))
        old, new = (total(silver, period, closes if batch == closed_by else {}) for silver in books)
        if old != new:
            when = "at its close" if batch == closed_by else "today"
            found.append(f"its total {when} goes from {old:,} to {new:,} EUR before fees")
    return found
