"""The books and the quarantine in the middle of a batch: what was stored, and what it has moved so far."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries, pricing
from novapay_assets.books.quarantine import events
from novapay_assets.books.routing import fingerprints, router, shared_sales
from novapay_assets.books.tables import ID_ALIASES, QUARANTINE_EVENTS, SILVER
from novapay_assets.lake.batches import Batch
from novapay_assets.lake.engine.frames import in_background, look_up, one, union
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
        self.feeds, self.feeds_with_references = set(snapshot.feeds), set(snapshot.feeds_with_references)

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

    def _entries_with_ids(self, records: DataFrame) -> DataFrame:
        """Some entries, among which are all that have these records' ids, as today's reader spells them."""
        ids, lake = records.select("transaction_id"), self.past.lake
        if ID_ALIASES.name not in lake.tables:
            return union([self.past.with_ids(SILVER, ids).select(entries.COLUMNS), *self.entries])
        aliases = self.compute_once(lake.read(ID_ALIASES).join(ids, "transaction_id", "left_semi"))
        stored = self.past.with_ids(SILVER, ids.union(aliases.select("booked_as")))
        found = union([stored.select(entries.COLUMNS), *self.entries])
        renamed = look_up(
            found.withColumnRenamed("transaction_id", "booked_as"), aliases, ["feed", "booked_as"]
        )
        return renamed.withColumn("transaction_id", F.coalesce("transaction_id", "booked_as"))

    def _shared_sales(self, records: DataFrame, rates: DataFrame) -> DataFrame | None:
        """The records whose sale another feed has reported, where no setting says what that means."""
        settings = self.batch.config
        unlinked = sorted(feed for feed in self.feeds_with_references if settings.feed(feed).settles is None)
        if not unlinked or len(self.feeds) < 2:
            return None
        sales = shared_sales.of_records(records, rates)
        named = shared_sales.as_provider(sales).select(F.col("name").alias("transaction_id"))
        stored = self.past.with_ids(SILVER, named, "original_transaction_id").select(entries.COLUMNS)
        by_shops = union([stored, *self.entries])
        return self.compute_once(
            shared_sales.reported_before(sales, by_shops, self.silver, unlinked, settings.shops)
        )

    def examine(self, candidates: DataFrame) -> DataFrame:
        batch = self.batch
        records = router.keyed(candidates, batch.config.timezone)

        def rates_and_shared_sales() -> tuple[DataFrame, DataFrame | None]:
            quotes = self.snapshot.upto(FX_RATES)
            rates = self.compute_once(pricing.rates_for(records, quotes, batch.config.fx))
            return rates, self._shared_sales(records, rates)

        # Once these are computed, the engine knows that they are small, and holds them in its joins.
        with in_background(rates_and_shared_sales) as staged:
            contested = self.compute_once(router.contested(records, self._entries_with_ids(records)))
            resent = fingerprints.resends_of_older(self.past, batch, records, contested)
        merchants, (rates, shared) = merchants_at(self.snapshot), staged.result()
        return router.examine(
            records, merchants, rates, contested, batch.currencies, batch.rules, resent, shared
        )

    def judge(self, examined: DataFrame) -> DataFrame:
        return self.compute_once(router.judge(self.compute_once(examined), self._restating))

    def finish(self, new: DataFrame | None = None) -> None:
        """Judges the new records together with the open ones."""
        plain, doubtful = router.split(self.examine(new.unionByName(self.held) if new else self.held))
        with in_background(lambda: entries.bookings(plain, self.batch.config.shops)) as booked:
            judged = self.judge(doubtful)
        self.entries.append(booked.result().select(entries.COLUMNS))
        self.book(judged, last=True)
        self.note(judged)

    def reverse(self, causes: DataFrame, cause: str) -> None:
        self.entries.append(self.compute_once(entries.reversals(self.entries_of(causes), causes, cause)))

    def book(self, judged: DataFrame, *, last: bool = False) -> None:
        """Enters the records that were judged fit. The batch's `last` entries are read only once."""
        booked = entries.bookings(judged, self.batch.config.shops)
        replacing = not judged.where(F.col("replaces").isNotNull()).isEmpty()
        if replacing or not last:
            booked = self.compute_once(booked)
        self.entries.append(booked.select(entries.COLUMNS))
        if replacing:
            self.reverse(entries.replaced(booked), "replacement")

    def note(self, judged: DataFrame) -> None:
        """Adds the events of the records that enter, change or leave."""
        self.events.append(events.events(judged, self.batch.started_at).select(_EVENT))

    def settle(self, judged: DataFrame) -> None:
        """Closes the held records that leave. The others get their one event when the batch ends."""
        is_open = F.col("fate") == "open"
        self.note(judged.where(~is_open))
        staying = judged.where(is_open).withColumns(
            {
                "touched": events.has_changed(),
                "open_rules": F.col("codes"),
                "cause": F.when(F.col("cause_id").isNotNull() | F.col("amended"), F.col("cause")),
            }
        )
        others = self.held.join(judged.select("position"), "position", "left_anti")
        self.held = self.compute_once(union(each.select(*router.CANDIDATE) for each in (others, staying)))
