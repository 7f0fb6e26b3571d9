"""Decisions: which can be carried out together, which record each names, and what a fix makes of it."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books.periods.posting_periods import PERIOD
from novapay_assets.books.routing.fingerprints import digest
from novapay_assets.ingestion.mapping.columns import ROUNDED_ID
from novapay_assets.ingestion.mapping.transactions import USUAL
from novapay_assets.ingestion.mapping.values import HAVE_DEFAULTS
from novapay_assets.ingestion.tables import TRANSACTION, TRANSACTION_VALUES

# Each round costs queries, so a runaway file is cut short.
MAX_ROUNDS = 20
VOID_FILE = "void_file"
NAMED_BY = ("record_id", "feed", "transaction_id")


def stated(records: DataFrame) -> DataFrame:
    """Bronze's decisions, flat, each with its `deed`, or the `refusal` that its own text earns it."""
    flat = records.select(
        F.col("position").alias("decision"),
        F.col("record_id").alias("decision_id"),
        "_file",
        "_line",
        "problem",
        "batch",
        *(f"decision.{name}" for name in ("action", "decided_by", "reason", "file", "period", *NAMED_BY)),
        *(f"decision.{name}" for name in ("payout_id", "check_name", "signed")),
        F.struct(*(f"decision.{field.name}" for field in TRANSACTION_VALUES)).alias("given"),
    )
    action, names_record = F.col("action"), F.coalesce("record_id", "transaction_id").isNotNull()
    voids_file = (action == "void") & F.col("file").isNotNull() & ~names_record
    is_close = action == "close"
    refusal = (
        F.when(F.col("problem").isNotNull(), F.col("problem"))
        .when(is_close & names_record, "a close names a period, and no record")
        .when(
            is_close & ~F.coalesce("period", F.lit("")).rlike(PERIOD), "period is no month, such as 2026-03"
        )
        .when(
            (action == "match") & (F.col("payout_id").isNull() | F.col("record_id").isNull()),
            "a match needs a payout_id, and the record_id of a bank line",
        )
        .when(~is_close & ~voids_file & ~names_record, "it has no record_id or transaction_id")
    )
    deed = F.when(voids_file, VOID_FILE).otherwise(action)
    return flat.withColumns(
        {
            "refusal": refusal,
            "deed": deed,
            "total": F.col("given.amount"),
            "fees": F.col("given.provider_fee"),
        }
    )


def scheduled(decisions: DataFrame, ids: DataFrame) -> DataFrame:
    """Adds `phase` and `round`. The decisions of one round do not bear on each other, so they go at once.

    `ids` has the `transaction_id` of the records that are named by `record_id`.
    """
    known_id = ids.select("record_id", F.col("transaction_id").alias("known_id")).distinct()
    by_record, subject = F.col("record_id").isNotNull(), F.col("subject")
    usable = (
        decisions.where(F.col("refusal").isNull())
        .select("batch", "decision", "deed", "record_id", "transaction_id")
        .join(known_id, "record_id", "left")
        .withColumn(
            "subject",
            F.when(by_record, F.coalesce("known_id", "record_id")).otherwise(F.col("transaction_id")),
        )
    )
    decided_on = usable.select(subject.alias("transaction_id"), F.lit(True).alias("is_subject")).distinct()
    # A void of a file, and a fix that moves a record to an id that is decided on, reach past their subject.
    voids_file = F.col("deed") == VOID_FILE
    moves = F.coalesce(F.col("is_subject") & (F.col("transaction_id") != subject), F.lit(False))
    in_order = Window.partitionBy("batch").orderBy("decision")
    starts_phase = moves | F.lag(moves).over(in_order) | (voids_file != F.lag(voids_file).over(in_order))
    so_far = (Window.unboundedPreceding, Window.currentRow)

    # Fixes and write-offs of different records go together, even if one id was sent thousands of times.
    alone = ~(by_record & F.col("deed").isin("fix", "write_off"))
    of_subject = Window.partitionBy("phase", "subject")
    of_record = Window.partitionBy("phase", "subject", "stretch", "alone", "record_id").orderBy("decision")
    rounds = (
        usable.join(decided_on, "transaction_id", "left")
        .withColumns({"starts": F.when(starts_phase, 1).otherwise(0), "alone": alone.cast("int")})
        .withColumn("phase", F.sum("starts").over(in_order.rowsBetween(*so_far)))
        .withColumn("stretch", F.sum("alone").over(of_subject.orderBy("decision").rowsBetween(*so_far)))
        .withColumn("repeat", F.row_number().over(of_record))
        .withColumn("round", F.dense_rank().over(of_subject.orderBy("stretch", F.desc("alone"), "repeat")))
        .select("decision", "phase", F.when(subject.isNull(), 1).otherwise(F.col("round")).alias("round"))
    )
    too_many = f"more than {MAX_ROUNDS} decisions on one transaction came in one batch"
    return decisions.join(rounds, "decision", "left").withColumn(
        "refusal", F.coalesce("refusal", F.when(F.col("round") > MAX_ROUNDS, too_many))
    )


def aimed(decisions: DataFrame, eligible: DataFrame, what: str) -> DataFrame:
    """Adds the `position` of the one eligible record that each decision names, or a `refusal`."""
    records = eligible.select("position", *(F.col(name).alias(f"its_{name}") for name in NAMED_BY))
    named, by_record = decisions.select("decision", "deed", *NAMED_BY), F.col("record_id").isNotNull()

    def agrees(name: str) -> Column:
        return F.col(name).isNull() | (F.col(name) == F.col(f"its_{name}"))

    pairs = (
        named.where(by_record)
        .join(records, F.col("record_id") == F.col("its_record_id"), "inner")
        # Beside a record_id, a fix's transaction_id is a new value.
        .where((F.col("deed") == "fix") | agrees("transaction_id"))
        .unionByName(
            named.where(~by_record).join(
                records, F.col("transaction_id") == F.col("its_transaction_id"), "inner"
            )
        )
    )
    found = (
        pairs.where(agrees("feed"))
        .groupBy("decision")
        .agg(F.count("*").alias("found"), *(F.min(name).alias(name) for name in records.columns))
    )
    count = F.col("found")
    refusal = F.when(count.isNull(), f"it names no {what}").when(
        count > 1,
        F.concat(F.lit("it could apply to "), count.cast("string"), F.lit(" records: give record_id")),
    )
    its = {name: F.when(count == 1, F.col(f"its_{name}")).otherwise(F.col(name)) for name in NAMED_BY}
    return (
        decisions.join(found, "decision", "left")
        .withColumns(its | {"refusal": refusal, "position": F.when(count == 1, F.col("position"))})
        .select("decision", "decision_id", "decided_by", "given", *NAMED_BY, "position", "refusal")
    )


def decided(held: DataFrame, targets: DataFrame, cause: str) -> DataFrame:
    """The held records that `targets` names, marked as decided on, each with what was `given`."""
    marks = targets.select("position", "decided_by", "given", F.col("decision_id").alias("cause_id"))
    return (
        held.drop("decided_by", "cause_id")
        .join(marks, "position", "inner")
        .withColumns({"cause": F.lit(cause), "touched": F.lit(True)})
    )


def _problem_after_fix() -> Column:
    """What still makes the record unreadable."""
    # Each of these leaves a value or a default in place, which cannot be trusted until a fix gives it.
    doubts = [(field.name, f"two fields give {field.name},") for field in TRANSACTION_VALUES]
    doubts += [(name, f"{name} is not") for name in HAVE_DEFAULTS]
    cases = [
        F.when(F.col("problem").contains(doubt) & F.col(f"given.{name}").isNull(), F.col("problem"))
        for name, doubt in doubts
    ]
    cases += [
        F.when(F.col(f"fixed.{field.name}").rlike(ROUNDED_ID), f"a spreadsheet has rounded {field.name}")
        for field in TRANSACTION_VALUES
        if field.name.endswith("_id")
    ]
    cases += [
        F.when(F.col(f"fixed.{name}").isNull(), f"it has no {name} that can be read")
        for name in ("transaction_id", "transaction_date", *USUAL)
    ]
    return F.coalesce(*cases)


def fixed(records: DataFrame) -> DataFrame:
    """Rows of `decided`, with the given values in place; only those that this changes."""
    # A line that could not be split stated no type or status, where another stated an unreadable one.
    had_no_fields = F.col("transaction.extra").isNull()
    values = {name: F.col(f"transaction.{name}") for name in TRANSACTION.names}
    for name in (field.name for field in TRANSACTION_VALUES):
        usual = [F.when(had_no_fields, USUAL[name])] if name in USUAL else []
        values[name] = F.coalesce(f"given.{name}", values[name], *usual)
    # Whoever gives a record other money has looked at its arithmetic.
    given_money = F.coalesce(*(f"given.{name}" for name in ("amount", "settled_amount", "provider_fee")))
    values["net_difference"] = F.when(given_money.isNull(), values["net_difference"])
    both = records.withColumn("fixed", F.struct(*(value.alias(name) for name, value in values.items())))
    is_mended = F.col("problem").isNotNull() & _problem_after_fix().isNull()
    same_date = F.col("fixed.transaction_date").eqNullSafe(F.col("transaction.transaction_date"))
    return both.where(is_mended | (digest("fixed") != digest("transaction"))).withColumns(
        {
            "problem": _problem_after_fix(),
            "hint": F.when(_problem_after_fix().isNotNull() | F.col("fixed.amount").isNull(), F.col("hint")),
            "accepted": F.col("accepted") & same_date,
            "transaction": F.col("fixed"),
            "amended": F.lit(True),
        }
    )
