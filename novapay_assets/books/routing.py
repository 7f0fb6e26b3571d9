"""Each record's fate: a batch's new records are judged with the open ones, id by id, in record order.

A frame gains columns on its way:

| after     | it also has |
| --------- | ----------- |
| `keyed`   | `transaction_id`, both currencies, `merchant_id` and `business_date` |
| `examine` | the rates, `merchant_name`, `fingerprint`; `broken`, the codes that it breaks on its own; and |
|           | `booked` and `booked_position`, the fingerprint and the record that stand for its id |
| `judge`   | `fate`; `codes`, all that it breaks; and `replaces`, the booked record whose place it takes |
"""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import pricing, resends, rules
from novapay_assets.books.entries import sign
from novapay_assets.books.fingerprints import entries_in_any_form, fingerprint
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.frames import look_up, null
from novapay_assets.lake.schema import COUNT, TEXT, TEXTS, TIME
from novapay_assets.reference import fx

_RECORD = (
    "position",
    "record_id",
    "feed",
    "problem",
    "hint",
    "arrived_at",
    "_file",
    "_line",
    "raw",
    "transaction",
)
_KEYS = ("transaction_id", "currency", "settled_currency", "merchant_id")
_PAST = ("rules_violated", "open_rules", "entered_at", "entered_batch", "decided_by", "accepted")
# What has happened to a held record so far in this batch. If it is `touched`, it gets an event.
CANDIDATE = (*_RECORD, *_PAST, "cause", "cause_id", "amended", "touched")


def _as_yet_unmoved() -> tuple[Column, ...]:
    return null(TEXT).alias("cause_id"), F.lit(False).alias("amended"), F.lit(False).alias("touched")


def new_candidates(records: DataFrame) -> DataFrame:
    """Gives new bronze records the columns of held ones, so that both are judged together."""
    return records.select(
        *_RECORD,
        null(TEXTS).alias("rules_violated"),
        null(TEXTS).alias("open_rules"),
        null(TIME).alias("entered_at"),
        F.col("batch").alias("entered_batch"),
        null(TEXT).alias("decided_by"),
        F.lit(False).alias("accepted"),
        F.lit("file").alias("cause"),
        *_as_yet_unmoved(),
    )


def held_candidates(open_records: DataFrame) -> DataFrame:
    return open_records.select(*_RECORD, *_PAST, null(TEXT).alias("cause"), *_as_yet_unmoved())


def peers(held: DataFrame, records: DataFrame) -> DataFrame:
    """The held candidates that have the id of one of these."""
    ids = records.select("feed", "transaction.transaction_id")
    keyed = held.withColumn("transaction_id", F.col("transaction.transaction_id"))
    return keyed.join(ids, ID, "left_semi").select(*CANDIDATE)


def keyed(candidates: DataFrame, timezone: str) -> DataFrame:
    """Adds what a record is looked up by: its id, its merchant's, its currencies and its business date."""
    return candidates.select(
        *CANDIDATE,
        *(F.col(f"transaction.{name}").alias(name) for name in _KEYS),
        fx.business_date(F.col("transaction.transaction_date"), timezone).alias("business_date"),
    )


def contested(records: DataFrame, silver: DataFrame, *, has_format_1: bool = False) -> DataFrame:
    """The ids that come twice, or are in the books; with the fingerprint and the record that stand there."""
    ids = records.select(*ID)
    entries = silver.select(*ID, "fingerprint", "position", "entry")
    entries = entries_in_any_form(entries, ids) if has_format_1 else entries.join(ids, ID, "left_semi")
    standing = (
        entries.groupBy(*ID, "fingerprint", "position")
        .agg(F.sum(sign()).alias("standing"))
        .where(F.col("standing") > 0)
    )
    if has_format_1:
        # It may have booked an id in both forms.
        last = F.max_by("fingerprint", "position").alias("fingerprint"), F.max("position").alias("position")
        standing = standing.groupBy(*ID).agg(*last)
    repeated = ids.groupBy(*ID).count().where(F.col("count") > 1)
    return standing.join(repeated, ID, "full").select(
        *ID,
        F.col("fingerprint").alias("booked"),
        F.col("position").alias("booked_position"),
        F.lit(True).alias("is_contested"),
    )


def examine(
    records: DataFrame,
    merchants: DataFrame,
    rates: DataFrame,
    contested: DataFrame,
    currencies: Sequence[str],
    in_force: Sequence[str],
    resent: DataFrame | None = None,
) -> DataFrame:
    """Looks up each keyed record, and adds `broken`: the codes that it breaks on its own.

    `resent` has the positions of those that repeat their id's booking, whatever their values say.
    """
    names = merchants.select("merchant_id", F.col("merchant_name").alias("listed_name"))
    found = look_up(look_up(pricing.with_quotes(records, rates), names, "merchant_id"), contested, ID)
    broken, own = F.col("broken"), fingerprint("transaction")
    if resent:
        found = look_up(found, resent.withColumn("is_resent", F.lit(True)), "position")
        own = F.when(F.col("is_resent"), F.col("booked")).otherwise(own)
    return (
        found.withColumn("merchant_name", F.coalesce("listed_name", "transaction.merchant_name"))
        .withColumn("fingerprint", F.when(F.col("problem").isNull(), own))
        .withColumn("broken", rules.broken_rules(currencies, in_force))
        .withColumn("broken", F.when(F.col("accepted"), F.array_remove(broken, rules.R05)).otherwise(broken))
        .drop("listed_name", "is_resent")
    )


def split(examined: DataFrame) -> tuple[DataFrame, DataFrame]:
    """Most records are new, sound and alone with their id. Gives those as booked, and the rest to judge."""
    is_plain = F.col("entered_at").isNull() & (F.size("broken") == 0) & F.col("is_contested").isNull()
    booked = examined.where(is_plain).withColumns({"fate": F.lit("booked"), "replaces": null(COUNT)})
    return booked, examined.where(~is_plain)


def _with_peers(examined: DataFrame, is_sound: Column) -> DataFrame:
    """Adds `winner`, the position of the id's first sound record; its fingerprint; and `has_earlier_twin`."""
    position = F.col("position")
    # Few ids come twice, so these joins are small where a window would sort every row.
    shared = F.count("*") > 1
    rivals = examined.groupBy(*ID).agg(
        shared.alias("has_rivals"),
        F.min(F.when(is_sound, position)).alias("winner"),
        F.min_by("fingerprint", F.when(is_sound, position)).alias("winning"),
    )
    twins = examined.groupBy(*ID, "fingerprint").agg(
        shared.alias("has_twins"), F.min(position).alias("first_twin")
    )
    return (
        examined.join(rivals.where("has_rivals"), ID, "left")
        .join(twins.where("has_twins"), [*ID, "fingerprint"], "left")
        .withColumn("winner", F.coalesce("winner", F.when(is_sound, position)))
        .withColumn("has_earlier_twin", F.coalesce(F.col("first_twin") < position, F.lit(False)))
        .drop("has_rivals", "has_twins", "first_twin")
    )


def judge(examined: DataFrame, restating_feeds: Sequence[str] = ()) -> DataFrame:
    """Adds `fate` (booked, open, superseded or duplicate), and `codes`: all that the record breaks.

    In `restating_feeds` a resend takes the booked record's place: `replaces` is that record's position.
    """
    position, broken = F.col("position"), F.col("broken")
    is_sound = F.size(broken) == 0
    ranked = _with_peers(examined, is_sound)

    was_booked = F.col("booked").isNotNull()
    is_taken = was_booked | F.coalesce(position > F.col("winner"), F.lit(False))
    is_readable = F.col("problem").isNull()
    repeats_booking = is_taken & (F.col("fingerprint") == F.coalesce("booked", "winning"))
    repeats_held = ~is_taken & ~is_sound & F.col("has_earlier_twin")
    is_duplicate = is_readable & (repeats_booking | repeats_held)
    fate = (
        F.when(is_duplicate, "duplicate")
        .when(is_taken, "open")
        .when(position == F.col("winner"), "booked")
        .when(position < F.col("winner"), "superseded")
        .otherwise("open")
    )
    conflicts = is_readable & is_taken
    if restating_feeds:
        restates = F.col("feed").isin(*restating_feeds)
        ranked = ranked.join(resends.in_turn(examined.where(restates)), "position", "left")
        fate, conflicts = F.coalesce("resend_fate", fate), conflicts & ~restates
    else:
        ranked = ranked.withColumn("replaces", null(COUNT))
    codes = (
        F.when(F.col("fate") == "duplicate", F.array(F.lit(rules.E04)))
        .when(conflicts, F.array_append(broken, rules.E03))
        .otherwise(broken)
    )
    return (
        ranked.withColumn("fate", fate)
        .withColumns({"codes": codes, "cause": _cause(F.col("fate"))})
        .drop("booked", "booked_position", "winner", "winning", "has_earlier_twin", "broken", "resend_fate")
    )


def _cause(fate: Column) -> Column:
    """What moved a held record that nobody decided on: the last thing that it waited for."""
    waited_for = F.col("open_rules")
    return F.coalesce(
        F.col("cause"),
        F.when(fate.isin("superseded", "duplicate"), "file")
        .when(F.array_contains(waited_for, rules.E02), "rate")
        .when(F.array_contains(waited_for, rules.R04), "merchant")
        .when(F.array_contains(waited_for, rules.E03) & F.col("replaces").isNull(), "freed")
        .otherwise("settings"),
    )
