"""Which records are scored, and their scores."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import rules
from novapay_assets.books.defaults import in_struct
from novapay_assets.books.routing import resends
from novapay_assets.books.views import voided_among
from novapay_assets.ingestion.tables import ID
from novapay_assets.ingestion.values.transaction_types import TRADES
from novapay_assets.lake.engine.frames import spark_type, with_arrow_columns
from novapay_assets.lake.schema import POSITIONS_PER_BATCH
from novapay_assets.reference import fx, money
from novapay_assets.risk.features import fields
from novapay_assets.risk.features.transaction import OWN_FEATURES
from novapay_assets.risk.policy import Policy
from novapay_assets.risk.policy.lists import Lists
from novapay_assets.risk.tables import OUTCOME, READABLE

_RECORD = ("batch", "position", "record_id", "feed", "arrived_at", "transaction")


def _is_trade() -> Column:
    """An unreadable type may hide a payment. In a report, which states directions, it is another kind."""
    kind = F.col("transaction.type")
    return F.coalesce(kind.isin(TRADES), F.col("transaction.direction").isNull())


def _is_scorable() -> Column:
    dated = (
        F.col("transaction.transaction_id").isNotNull() & F.col("transaction.transaction_date").isNotNull()
    )
    return dated & (F.col("transaction.amount") >= 0) & _is_trade()


def _voids(events: DataFrame, entries: DataFrame) -> DataFrame:
    """For each id that was freed, the first position after its last void."""
    held, booked = voided_among(events, entries)
    both = booked.select(*ID, "batch").unionByName(held.select("feed", "transaction.transaction_id", "batch"))
    return both.groupBy(*ID).agg((F.max("batch") * POSITIONS_PER_BATCH).alias("freed_at"))


def _amended(moved: DataFrame, earlier: DataFrame) -> DataFrame:
    """Those that were fixed, or that new settings read as another payment than the one that was scored."""
    names = ("transaction_id", "amount", "currency", "transaction_date", "customer_id")
    values = (*(F.col(f"transaction.{name}") for name in names), _is_trade())
    payment = F.concat_ws("\x1f", *(value.cast("string") for value in values))
    before = earlier.groupBy("position").agg(F.max_by(payment, "batch").alias("as_before"))
    is_due = ~F.col("cause").eqNullSafe("settings") | ~payment.eqNullSafe(F.col("as_before"))
    return moved.where("amended").join(before, "position", "left").where(is_due)


def to_score(
    records: DataFrame, events: DataFrame, entries: DataFrame | None, batch: int, restating: Sequence[str]
) -> DataFrame:
    """A batch's bronze records, held or not, and those that it amended; each with its `role` in history.

    `entries` has silver's voids and this batch's replacements; None if there can be none.
    `restating` are the feeds whose resends replace a booking.
    """
    moved = events.where(F.col("batch") == batch)
    # No code tells whether these repeat a booked id: E01 stands alone, an outdated pending row is closed at
    # once, and those feeds have no E03.
    may_repeat = F.col("problem").isNotNull() | (resends.stage(in_struct("transaction")) > 0)
    if restating:
        may_repeat |= F.col("feed").isin(*restating) & (F.col("status") == "open")
    fates = moved.select(
        "position",
        F.col("status").alias("fate"),
        F.array_contains("open_rules", rules.E03).alias("conflicts"),
        may_repeat.alias("may_repeat"),
    )
    is_fix = F.col("position") < batch * POSITIONS_PER_BATCH
    scored = (
        records.select(*_RECORD)
        .unionByName(_amended(moved.where(is_fix), events.where(F.col("batch") < batch)).select(*_RECORD))
        .where(_is_scorable())
        .join(fates, "position", "left")
        .where(~F.col("fate").eqNullSafe("duplicate"))
        .withColumn("transaction_id", F.col("transaction.transaction_id"))
    )
    # An id that is not booked can have been scored before only as a held record.
    held = events.where(_is_scorable()).select("feed", "transaction.transaction_id", "position")
    restates = was_freed = F.lit(False)
    if entries is not None:
        voids = _voids(events, entries)
        held = held.join(voids, ID, "left").where(F.col("position") >= F.coalesce("freed_at", F.lit(0)))
        replacements = entries.where(
            (F.col("batch") == batch) & (F.col("entry") == "correction") & (F.col("cause") == "replacement")
        )
        marks = replacements.select("position", F.lit(True).alias("restates")).distinct()
        scored = scored.join(voids, ID, "left").join(marks, "position", "left")
        restates, was_freed = F.col("restates"), F.col("freed_at").isNotNull()
    first_held = held.groupBy(*ID).agg(F.min("position").alias("first_held"))
    role = (
        F.when(restates | (is_fix & (F.col("fate") == "released")), "update")
        .when(F.col("conflicts") | (F.col("first_held") < F.col("position")), "repeat")
        .when(is_fix | was_freed, "update")
        .otherwise("first")
    )
    return scored.join(first_held, ID, "left").select(*_RECORD, "may_repeat", role.alias("role"))


def with_repeats(new: DataFrame, stored: DataFrame) -> DataFrame:
    """Of the records that `may_repeat` an id, earlier scores tell which do."""
    suspects = new.where("may_repeat").select(*ID, F.col("position").alias("suspect"))
    firsts = (
        stored.select(*ID, "position")
        .unionByName(new.select(*ID, "position"))
        .join(suspects, ID, "left_semi")
        .groupBy(*ID)
        .agg(F.min("position").alias("first_scored"))
    )
    is_repeat = F.col("may_repeat") & (F.col("role") == "first") & (F.col("first_scored") < F.col("position"))
    role = F.when(is_repeat, "repeat").otherwise(F.col("role"))
    return new.join(firsts, ID, "left").withColumn("role", role).drop("first_scored")


def with_plain_names(rows: DataFrame) -> DataFrame:
    """Of the fields in `extra`."""
    renamed = with_arrow_columns(
        rows.withColumnRenamed("extra", "as_named"),
        [READABLE.field("extra")],
        lambda batch: [fields.with_plain_names(batch["as_named"])],
    )
    return renamed.drop("as_named")


def priced(records: DataFrame, quotes: DataFrame, timezone: str) -> DataFrame:
    """The records' own values and features, flat, with the moment at which each is scored."""
    as_at = F.when(rules.is_future(), F.col("arrived_at")).otherwise(F.col("transaction.transaction_date"))
    stated = ("transaction_id", "customer_id", "merchant_id", "transaction_date")
    values, local = F.col("transaction"), F.from_utc_timestamp(as_at, timezone)
    flat = records.select(
        "batch",
        "position",
        "record_id",
        "feed",
        "role",
        "may_repeat",
        *(f"transaction.{name}" for name in stated),
        *(each.value(values, local).cast(spark_type(each.type)).alias(each.name) for each in OWN_FEATURES),
        F.coalesce("transaction.keyed_extra", "transaction.extra").alias("extra"),
        as_at.alias("as_at"),
        fx.business_date(as_at, timezone).alias("business_date"),
    )
    converted = money.with_amount_eur(fx.with_rate(flat, fx.last_known_rates(flat, quotes)))
    return with_plain_names(converted.drop("applied_rate", "per_eur", "rate_date"))


def score(featured: DataFrame, policy: Policy, lists: Lists) -> DataFrame:
    """Adds the OUTCOME to rows that have the features as columns."""
    return with_arrow_columns(
        featured, list(OUTCOME), lambda rows: list(policy.outcome(rows, lists).values())
    )
