"""Which records or entries a person means."""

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
    if feed:
        feeds = set(snapshot.lake.arrow(FILES, ["feed"])["feed"].drop_null().to_pylist())
        if feed not in feeds:
            raise UsageError(
                f'There is no feed "{feed}". The feeds are: {", ".join(sorted(feeds)) or "none"}.'
            )


def _file_ids(snapshot: Snapshot, name: str) -> list[str]:
    ingested = [("status", "=", "ingested"), ("batch", "<=", snapshot.batch)]
    files = voids.matching(snapshot.lake.arrow(FILES, voids.COLUMNS, ingested).to_pylist(), name)
    if not files:
        raise UsageError(f'No transactions file named "{name}" was ingested.')
    return [file["file_id"] for file in files]


@dataclass(frozen=True)
class Selection:
    """A record is selected if it meets every field. An id is a record's or a transaction's."""

    ids: Sequence[str] = ()
    file: str | None = None
    feed: str | None = None
    currency: str | None = None
    # Only a held record has a rule, and only an entry a business date.
    rule: str | None = None
    days: Days = ALL_DAYS

    @property
    def is_everything(self) -> bool:
        return self == Selection()

    def of(self, snapshot: Snapshot, rows: DataFrame) -> DataFrame:
        """Selects by every field but `rule`."""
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


def chosen(rows: DataFrame, ids: Sequence[str], what: str, *columns: str) -> list[Row]:
    """Selected rows, in record order. Each id that was given must name exactly one."""
    named = rows.select("position", "record_id", "feed", "transaction_id", *columns)
    found = collect(named.orderBy("position").limit(MAX_SELECTED + 1))
    if len(found) > MAX_SELECTED:
        raise UsageError(
            f"That selects more than {MAX_SELECTED:,} records. Narrow it, as by --file or --feed."
        )
    meant: dict[str, list[Row]] = {id: [] for id in ids}
    for row in found:
        for id in {row["record_id"], row["transaction_id"]} & meant.keys():
            meant[id].append(row)
    for id, its in meant.items():
        if not its:
            raise UsageError(
                f'No {what} has the id "{id}". `novapay trace` tells what became of a transaction.'
            )
        if len(its) > 1:
            choices = ", ".join(f"{row['record_id']} (feed {row['feed']})" for row in its[:5])
            raise UsageError(f'"{id}" names {len(its):,} records. Give a record\'s id, such as {choices}.')
    if not found:
        raise UsageError(f"That selects no {what}.")
    return found
