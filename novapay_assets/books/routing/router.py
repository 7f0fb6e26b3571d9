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

from novapay_assets.books import pricing, rules
from novapay_assets.books.defaults import in_struct
from novapay_assets.books.entries import sign
from novapay_assets.books.routing import resends
from novapay_assets.books.routing.fingerprints import fingerprint
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import look_up, null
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
# Past every position.
_AFTER_ALL = 2**61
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


def contested(records: DataFrame, entries: DataFrame) -> DataFrame:
    """The ids that come twice, or are in the books; with the fingerprint and the record that stand there."""
    ids = records.select(*ID)
    standing = (
        entries.select(*ID, "fingerprint", "position", "entry", resends.stage(F.col).alias("stage"))
        .join(ids, ID, "left_semi")
        .groupBy(*ID, "fingerprint", "position", "stage")
        .agg(F.sum(sign()).alias("standing"))
        .where(F.col("standing") > 0)
        # An id that has an alias can be booked under both spellings.
        .groupBy(*ID)
        .agg(*(F.max_by(name, "position").alias(name) for name in ("fingerprint", "position", "stage")))
    )
    repeated = ids.groupBy(*ID).count().where(F.col("count") > 1)
    return standing.join(repeated, ID, "full").select(
        *ID,
        F.col("fingerprint").alias("booked"),
        F.col("position").alias("booked_position"),
        F.col("stage").alias("booked_stage"),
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
    shared: DataFrame | None = None,
) -> DataFrame:
    """Looks up each keyed record, and adds `broken`: the codes that it breaks on its own.

    `resent` has the positions of those that repeat their id's booking, whatever their values say.
    `shared` has those of the sales that another feed has too, each with its `advice`.
    """
    names = merchants.select("merchant_id", F.col("merchant_name").alias("listed_name"))
    found = look_up(look_up(pricing.with_quotes(records, rates), names, "merchant_id"), contested, ID)
    broken, own = F.col("broken"), fingerprint("transaction")
    if resent:
        found = look_up(found, resent.withColumn("is_resent", F.lit(True)), "position")
        own = F.when(F.col("is_resent"), F.col("booked")).otherwise(own)
    found = look_up(found, shared, "position") if shared else found.withColumn("advice", null(TEXT))
    own_hint = F.when(~F.coalesce(F.array_contains("open_rules", rules.E05), F.lit(False)), F.col("hint"))
    return (
        found.withColumn("hint", F.coalesce(own_hint, "advice"))
        .withColumn("merchant_name", F.coalesce("listed_name", "transaction.merchant_name"))
        .withColumn("fingerprint", F.when(F.col("problem").isNull(), own))
        .withColumn("broken", rules.broken_rules(currencies, in_force))
        .withColumn("broken", F.when(F.col("accepted"), F.array_remove(broken, rules.R05)).otherwise(broken))
        .drop("listed_name", "is_resent", "advice")
    )


def split(examined: DataFrame) -> tuple[DataFrame, DataFrame]:
    """Most records are new, sound and alone with their id. Gives those as booked, and the rest to judge."""
    is_plain = F.col("entered_at").isNull() & (F.size("broken") == 0) & F.col("is_contested").isNull()
    booked = examined.where(is_plain).withColumns({"fate": F.lit("booked"), "replaces": null(COUNT)})
    return booked, examined.where(~is_plain)


def _with_peers(examined: DataFrame, is_sound: Column) -> DataFrame:
    """Adds `winner`, the position of the id's record to book; its fingerprint; and `has_earlier_twin`.

    That is the first of its sound records that are nearest to final.
    """
    position = F.col("position")
    turn = F.when(is_sound, position + resends.stage(in_struct("transaction")) * _AFTER_ALL)
    # Few ids come twice, so these joins are small where a window would sort every row.
    shared = F.count("*") > 1
    rivals = examined.groupBy(*ID).agg(
        shared.alias("has_rivals"), F.min(turn).alias("turn"), F.min_by("fingerprint", turn).alias("winning")
    )
    twins = examined.groupBy(*ID, "fingerprint").agg(
        shared.alias("has_twins"), F.min(position).alias("first_twin")
    )
    first_turn = F.coalesce("turn", turn)
    return (
        examined.join(rivals.where("has_rivals"), ID, "left")
        .join(twins.where("has_twins"), [*ID, "fingerprint"], "left")
        .withColumns(
            {
                "winner": first_turn % _AFTER_ALL,
                "winner_stage": F.shiftright(first_turn, _AFTER_ALL.bit_length() - 1),
            }
        )
        .withColumn("has_earlier_twin", F.coalesce(F.col("first_twin") < position, F.lit(False)))
        .drop("has_rivals", "has_twins", "first_twin", "turn")
    )


def judge(examined: DataFrame, restating_feeds: Sequence[str] = ()) -> DataFrame:
    """Adds `fate` (booked, open, superseded or duplicate), and `codes`: all that the record breaks.

    A final record takes the place of a pending booking, and in `restating_feeds` any resend takes the
    booking's. `replaces` is then the booked record's position.
    """
    position, broken, stage = F.col("position"), F.col("broken"), resends.stage(in_struct("transaction"))
    is_sound = F.size(broken) == 0
    ranked = _with_peers(examined, is_sound)

    gives_way = F.coalesce(F.col("booked_stage") > F.col("winner_stage"), F.lit(False))
    stays_booked = F.col("booked").isNotNull() & ~gives_way
    standing_stage = F.when(stays_booked, F.col("booked_stage")).otherwise(F.col("winner_stage"))
    # Such a record is held by its own codes alone, and replaces the pending one once they clear.
    is_next = F.coalesce(standing_stage > stage, F.lit(False))
    is_taken = (stays_booked | F.coalesce(position > F.col("winner"), F.lit(False))) & ~is_next
    is_readable, own = F.col("problem").isNull(), F.col("fingerprint")
    standing = F.when(stays_booked, F.col("booked")).otherwise(F.col("winning"))
    # A final record that confirms a provisional booking replaces it, so that nothing else can.
    repeats_booking = (own.eqNullSafe(F.col("booked")) & (stage >= F.col("booked_stage"))) | (
        is_taken & (own == standing)
    )
    repeats_held = ~is_taken & ~is_sound & F.col("has_earlier_twin")
    fate = (
        F.when(is_readable & (repeats_booking | repeats_held), "duplicate")
        .when(is_taken & (stage > 0), "superseded")
        .when(is_taken | is_next, "open")
        .when(position == F.col("winner"), "booked")
        .when(position < F.col("winner"), "superseded")
        .otherwise("open")
    )
    replaces = F.when(gives_way & (position == F.col("winner")), F.col("booked_position"))
    conflicts = is_readable & is_taken
    if restating_feeds:
        restates = F.col("feed").isin(*restating_feeds)
        ranked = ranked.join(resends.in_turn(examined.where(restates)), "position", "left")
        fate, conflicts = F.coalesce("resend_fate", fate), conflicts & ~restates
        replaces = F.when(restates, F.col("replaces")).otherwise(replaces)
    codes = (
        F.when(F.col("fate") == "duplicate", F.array(F.lit(rules.E04)))
        .when(conflicts, F.array_append(broken, rules.E03))
        .otherwise(broken)
    )
    return (
        ranked.withColumns({"fate": fate, "replaces": replaces})
        .withColumns({"codes": codes, "cause": _cause(F.col("fate"))})
        .drop("booked", "booked_position", "booked_stage", "broken", "resend_fate")
        .drop("winner", "winning", "winner_stage", "has_earlier_twin")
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
