"""What making the books again would do to the periods that are closed."""

from pyspark.sql import functions as F

from novapay_assets.books.periods.posting_periods import Closes, total
from novapay_assets.books.tables import SILVER
from novapay_assets.ingestion.stored import usable_values
from novapay_assets.lake.snapshot import Snapshot


def is_signed(snapshot: Snapshot, period: str) -> bool:
    """Whether the batch's close of the period carries its total, and so applies at no other."""
    closes = usable_values(snapshot, "decisions").where(F.col("action") == "close")
    return closes.where((F.col("period") == period) & F.col("amount").isNull()).isEmpty()


def moves(stored: Snapshot, remade: Snapshot, period: str, closes: Closes) -> list[str]:
    """How the period's total would move, in words: as it was closed, and with the entries that came late."""
    found, closed_by = [], closes[period]
    for batch in sorted({closed_by, stored.batch}):
        books = (Snapshot(each.commit_log, batch).upto(SILVER) for each in (stored, remade))
        was, due = (total(each, period, closes if batch == closed_by else {}) for each in books)
        if was != due:
            when = "at its close" if batch == closed_by else "today"
            found.append(f"its total {when} goes from {was:,} to {due:,} EUR before fees")
    return found
