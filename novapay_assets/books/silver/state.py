"""The books and the quarantine in the middle of a batch: what was stored, and what it has moved so far."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries, fingerprints, pricing, quarantine, routing
from novapay_assets.books.tables import QUARANTINE_EVENTS, SILVER
from novapay_assets.lake.batches import Batch
from novapay_assets.lake.frames import in_background, one, union
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import FX_RATES
from novapay_assets.reference.views import merchants_at

_EVENT = [name for name in QUARANTINE_EVENTS.names if name != "batch"]


class RoutingState:
    """`past` is the lake before the batch. `snapshot` has the batch's own rates and merchants too."""

    def __init__(self, batch: Batch, past: Snapshot, snapshot: Snapshot, held: DataFrame) -> None:
        self.batch, self.past, self.snapshot = batch, past, snapshot
        self.compute_once = snapshot.lake.compute_once
        # The open records, as candidates.
        self.held = self.compute_once(held)
        self.entries: list[DataFrame] = []
        self.events: list[DataFrame] = []
        self._stored = past.upto(SILVER).select(entries.COLUMNS)
        self._restating = self.batch.config.restating

    @property
    def silver_parts(self) -> list[DataFrame]:
        return [self._stored, *self.entries]

    @property
    def silver(self) -> DataFrame:
        return union(self.silver_parts)

    def entries_of(self, records: DataFrame) -> DataFrame:
        """The entries of the records with these positions. Naming their range lets the engine skip files."""
        span = one(records.agg(F.min("position").alias("first"), F.max("position").alias("last")))
        near = self.silver.where(F.col("position").between(span["first"] or 0, span["last"] or 0))
        return near.join(records.select("position"), "position", "left_semi")

    def examine(self, candidates: DataFrame) -> DataFrame:
        batch = self.batch
        records = routing.keyed(candidates, batch.config.timezone)
        rates = pricing.rates_for(records, self.snapshot.upto(FX_RATES), batch.config.fx)
        is_upgraded = batch.format > 1 and batch.reader_since > 1
        # Once these are computed, the engine knows that they are small, and holds them in its joins.
        with in_background(lambda: self.compute_once(rates)) as staged:
            ids = records.select("transaction_id")
            stored = self.past.with_ids(SILVER, fingerprints.in_any_form(ids) if is_upgraded else ids)
            silver = union([stored.select(entries.COLUMNS), *self.entries])
            contested = self.compute_once(routing.contested(records, silver, has_format_1=is_upgraded))
            resent = fingerprints.resends_of_older(self.past, batch, records, contested)
        merchants = merchants_at(self.snapshot)
        return routing.examine(
            records, merchants, staged.result(), contested, batch.currencies, batch.rules, resent
        )

    def judge(self, examined: DataFrame) -> DataFrame:
        return self.compute_once(routing.judge(self.compute_once(examined), self._restating))

    def finish(self, new: DataFrame | None = None) -> None:
        """Judges the new records together with the open ones."""
        plain, doubtful = routing.split(self.examine(new.unionByName(self.held) if new else self.held))
        with in_background(lambda: entries.bookings(plain, self.batch.config.shops)) as booked:
            judged = self.judge(doubtful)
        self.entries.append(booked.result().select(entries.COLUMNS))
        self.book(judged, last=True)
        self.note(judged)

    def reverse(self, causes: DataFrame, cause: str) -> None:
        self.entries.append(self.compute_once(entries.reversals(self.entries_of(causes), causes, cause)))

    def book(self, judged: DataFrame, *, replacing: bool = False, last: bool = False) -> None:
        """Enters the records that were judged fit. The batch's `last` entries are read only once."""
        booked = entries.bookings(judged, self.batch.config.shops)
        replacing = replacing or bool(self._restating)
        if replacing or not last:
            booked = self.compute_once(booked)
        self.entries.append(booked.select(entries.COLUMNS))
        if replacing:
            self.reverse(entries.replaced(booked), "replacement")

    def note(self, judged: DataFrame) -> None:
        """Adds the events of the records that enter, change or leave."""
        self.events.append(quarantine.events(judged, self.batch.started_at).select(_EVENT))

    def settle(self, judged: DataFrame) -> None:
        """Closes the held records that leave. The others get their one event when the batch ends."""
        is_open = F.col("fate") == "open"
        self.note(judged.where(~is_open))
        staying = judged.where(is_open).withColumns(
            {
                "touched": quarantine.has_changed(),
                "open_rules": F.col("codes"),
                "cause": F.when(F.col("cause_id").isNotNull() | F.col("amended"), F.col("cause")),
            }
        )
        others = self.held.join(judged.select("position"), "position", "left_anti")
        self.held = self.compute_once(union(each.select(*routing.CANDIDATE) for each in (others, staying)))
