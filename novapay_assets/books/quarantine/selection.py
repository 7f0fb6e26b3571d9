"""Selects held records or entries by the ids and options of a command."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.periods.days import ALL_DAYS, Days
from novapay_assets.errors import UsageError
from novapay_assets.ingestion.landing import voids
from novapay_assets.lake.engine.frames import Row, collect, file_id_of
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import FILES

MAX_SELECTED = 200_000


def assert_feed(snapshot: Snapshot, feed: str | None) -> None:
    """Raises UsageError if a feed is named, and the lake has no file of that feed."""
    if feed:
        feeds = set(snapshot.lake.arrow(FILES, ["feed"])["feed"].drop_null().to_pylist())
        if feed not in feeds:
            raise UsageError(
                f'There is no feed "{feed}". The feeds are: {", ".join(sorted(feeds)) or "none"}.'
            )


def _file_ids(snapshot: Snapshot, name: str) -> list[str]:
    ingested = [("status", "=", "ingested"), ("batch", "<=", snapshot.batch)]
    files = voids.matching_files(snapshot.lake.arrow(FILES, voids.COLUMNS, ingested).to_pylist(), name)
    if not files:
        raise UsageError(f'No transactions file named "{name}" was ingested.')
    return [file["file_id"] for file in files]


@dataclass(frozen=True)
class Selection:
    """The conditions that a record must all meet. Each of `ids` is a record_id or a transaction_id."""

    ids: Sequence[str] = ()
    file: str | None = None
    feed: str | None = None
    currency: str | None = None
    # `rule` applies only to held records, and `days` only to entries.
    rule: str | None = None
    days: Days = ALL_DAYS

    @property
    def is_everything(self) -> bool:
        return self == Selection()

    def of(self, snapshot: Snapshot, rows: DataFrame) -> DataFrame:
        """Returns the rows that meet every condition except `rule`, which `backlog.held` applies."""
        assert_feed(snapshot, self.feed)
        if self.file:
            rows = rows.where(file_id_of("record_id").isin(_file_ids(snapshot, self.file)))
        if self.ids:
            rows = rows.where(F.col("record_id").isin(*self.ids) | F.col("transaction_id").isin(*self.ids))
        if self.feed:
            rows = rows.where(F.col("feed") == self.feed)
        if self.currency:
            rows = rows.where(F.col("currency") == self.currency.upper())
        return rows.where(self.days.include())


def collect_selected(rows: DataFrame, ids: Sequence[str], description: str, *columns: str) -> list[Row]:
    """Collects the selected rows in record order. `description` is what an error calls such a row.

    Raises UsageError if there are none or too many, or if one of `ids` does not name exactly one row.
    """
    named = rows.select("position", "record_id", "feed", "transaction_id", *columns)
    found = collect(named.orderBy("position").limit(MAX_SELECTED + 1))
    if len(found) > MAX_SELECTED:
        raise UsageError(f"That selects more than {MAX_SELECTED:,} records. Narrow it with --file or --feed.")
    rows_by_id: dict[str, list[Row]] = {id: [] for id in ids}
    for row in found:
        for id in {row["record_id"], row["transaction_id"]} & rows_by_id.keys():
            rows_by_id[id].append(row)
    for id, matches in rows_by_id.items():
        if not matches:
            raise UsageError(
                f'No {description} has the id "{id}". `novapay trace` shows what happened to a transaction.'
            )
        if len(matches) > 1:
            choices = ", ".join(f"{row['record_id']} (feed {row['feed']})" for row in matches[:5])
            raise UsageError(
                f'"{id}" names {len(matches):,} records. Give a record\'s id, such as {choices}.'
            )
    if not found:
        raise UsageError(f"That selects no {description}.")
    return found
