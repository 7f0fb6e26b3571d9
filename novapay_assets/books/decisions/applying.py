"""Carries out a batch's decisions in record order, as many at a time as do not bear on each other."""

from collections.abc import Callable
from itertools import chain

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries, rules
from novapay_assets.books.audit import cross_feed_duplicates
from novapay_assets.books.decisions import closes, matches, resolving, restating
from novapay_assets.books.routing import router
from novapay_assets.books.routing.state import RoutingState
from novapay_assets.books.views import ACCEPTED_AS_REPORTED, unfinished_pages, unvoided_files_at
from novapay_assets.ingestion.landing import voids
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.engine.frames import collect, file_id_of, null, union
from novapay_assets.lake.schema import COUNT, FLAG, POSITIONS_PER_BATCH, TEXT
from novapay_assets.reference.views import doubted_quotes_at

_RESULT = pa.schema(
    [
        ("decision", COUNT),
        *((name, TEXT) for name in (*resolving.NAMED_BY, "file_id", "outcome")),
        ("applied", FLAG),
    ]
)


def _results(targets: DataFrame, outcome: Column) -> DataFrame:
    refusal = F.col("refusal")
    return targets.select(
        "decision",
        *resolving.NAMED_BY,
        null(TEXT).alias("file_id"),
        F.coalesce(refusal, outcome).alias("outcome"),
        refusal.isNull().alias("applied"),
    )


def _refusing(targets: DataFrame, refusal: Column) -> DataFrame:
    return targets.withColumn("refusal", F.coalesce("refusal", refusal))


def _at_held(
    state: RoutingState, due: DataFrame, eligible: DataFrame, what: str = "open record"
) -> DataFrame:
    records = eligible.select("position", "record_id", "feed", "transaction.transaction_id")
    return state.compute_once(resolving.aimed(due, records, what))


def _at_booked(state: RoutingState, due: DataFrame) -> DataFrame:
    records = entries.standing(state.silver.select("position", "revision", "entry", *resolving.NAMED_BY))
    return state.compute_once(resolving.aimed(due, records, "booking that stands"))


def _causes(targets: DataFrame) -> DataFrame:
    return targets.where(F.col("refusal").isNull()).select("position", F.col("decision_id").alias("cause_id"))


def _close_records(state: RoutingState, records: DataFrame) -> None:
    state.settle(records.withColumns({"fate": F.lit("written_off"), "codes": F.col("open_rules")}))


def _judge_again(state: RoutingState, records: DataFrame) -> DataFrame:
    """With the other open records of their ids. Gives each one's `position` and `outcome`."""
    records = state.compute_once(records.select(*router.CANDIDATE))
    peers = router.peers(state.held, records).join(records.select("position"), "position", "left_anti")
    judged = state.judge(state.examine(records.unionByName(peers)))
    state.book(judged)
    state.settle(judged)
    outcome = F.when(
        F.col("fate") == "open", F.concat(F.lit("still held by "), F.array_join("codes", ", "))
    ).otherwise(F.col("fate"))
    return judged.join(records.select("position"), "position", "left_semi").select(
        "position", outcome.alias("outcome")
    )


def _write_off(state: RoutingState, due: DataFrame) -> DataFrame:
    targets = _at_held(state, due, state.held)
    _close_records(state, resolving.decided(state.held, targets, "write_off"))
    return _results(targets, F.lit("written off"))


def _fix(state: RoutingState, due: DataFrame) -> DataFrame:
    targets = _at_held(state, due, state.held)
    outcomes = _judge_again(state, resolving.fixed(resolving.decided(state.held, targets, "fix")))
    unchanged = F.when(F.col("outcome").isNull(), "it gives no new value")
    return _results(_refusing(targets.join(outcomes, "position", "left"), unchanged), F.col("outcome"))


def _accept(state: RoutingState, due: DataFrame) -> DataFrame:
    held_by = F.col("open_rules")
    # A setting of this batch may have read the date anew, so R05 is looked at again.
    is_future = rules.is_future() & ~F.col("accepted") & F.col("problem").isNull()
    eligible = state.held.where(is_future | F.array_contains(held_by, rules.E03))
    targets = _at_held(state, due, eligible, "record held by R05 or E03")
    accepted = resolving.decided(state.held, targets, "accept").withColumn("accepted", F.lit(True))
    examined = state.compute_once(state.examine(accepted))

    broken, conflicts = F.col("broken"), F.col("booked").isNotNull()
    new_refusal = F.when(
        F.col("fingerprint") == F.col("booked"), "its id is booked with these very values"
    ).when(conflicts & (F.size(broken) > 0), F.concat(F.lit("it also breaks "), F.array_join(broken, ", ")))
    replacing = examined.where(conflicts & new_refusal.isNull()).withColumns(
        {"fate": F.lit("booked"), "codes": broken, "replaces": F.col("booked_position")}
    )
    state.book(replacing)
    state.settle(replacing)
    outcomes = _judge_again(state, examined.where(~conflicts))
    found = targets.join(examined.select("position", new_refusal.alias("new_refusal")), "position", "left")
    results = _results(
        _refusing(found.join(outcomes, "position", "left"), F.col("new_refusal")),
        F.coalesce("outcome", F.lit("booked in place of the earlier record")),
    )
    return _accepting_reported(state, targets, results)


def _accepting_reported(state: RoutingState, targets: DataFrame, results: DataFrame) -> DataFrame:
    """An `accept` also applies to a record that a check reports: a doubted quote, or one past mending."""
    unheld = targets.where(F.col("position").isNull()).select("decision", "record_id")
    if unheld.isEmpty():
        return results
    may_be_named, is_unusable = F.col("kind").isin("labels", "bank"), F.col("problem").isNotNull()
    booked = state.compute_once(state.silver.join(unheld, "record_id", "left_semi"))
    references = state.past.upto(BRONZE).where(
        ((F.col("kind") != "transactions") & (may_be_named | is_unusable))
        | F.col("record_id").isin(*(page["record_id"] for page in unfinished_pages(state.past)), "")
    )

    may_be_reported = (
        F.col("type").isin("refund", "chargeback", "payout")
        | F.coalesce("stated_balance", "net_difference").isNotNull()
        | F.col("feed").isin(*chain(*state.batch.config.shops.items()), "")
    )

    def naming(records: DataFrame, outcome: str = ACCEPTED_AS_REPORTED) -> DataFrame:
        named = unheld.join(records.select("record_id"), "record_id", "left_semi")
        return state.compute_once(named.select("decision", F.lit(outcome).alias("said")))

    marks = union(
        [
            naming(references),
            naming(booked.where(may_be_reported)),
            naming(cross_feed_duplicates.booked_before(booked, state.silver)),
            naming(doubted_quotes_at(state.past), "its quote takes effect"),
        ]
    ).distinct()
    return (
        results.join(marks, "decision", "left")
        .withColumns(
            {
                "applied": F.col("applied") | F.col("said").isNotNull(),
                "outcome": F.coalesce("said", "outcome"),
            }
        )
        .drop("said")
    )


def _restate(state: RoutingState, due: DataFrame) -> DataFrame:
    targets = _at_booked(state, due)
    found = targets.join(restating.restate(state, _causes(targets)), "position", "left")
    return _results(_refusing(found, F.col("new_refusal")), F.lit("restated"))


def _void(state: RoutingState, due: DataFrame) -> DataFrame:
    targets = _at_booked(state, due)
    state.reverse(_causes(targets), "void")
    return _results(targets, F.lit("voided"))


def _void_files(state: RoutingState, due: DataFrame, files: list[voids.File]) -> DataFrame:
    """`files` are those that can still be voided. The voided ones are taken out of it."""
    lake, results, voided = state.snapshot.lake, [], []
    for decision in collect(due.select("decision", "decision_id", "decided_by", "file").orderBy("decision")):
        try:
            file = voids.find(files, decision["file"])
        except voids.NoSuchFile as why:
            results.append(decision | {"applied": False, "outcome": str(why)})
            continue
        files[:] = [each for each in files if each["file_id"] != file["file_id"]]
        voided.append(decision | file)
        outcome = f"voided {file['path']}, of batch {file['batch']}"
        results.append(decision | file | {"applied": True, "outcome": outcome})
    if voided:
        schema = pa.schema((name, TEXT) for name in ("file_id", "decision_id", "decided_by"))
        marks = lake.frame(pa.Table.from_pylist(voided, schema))
        first, last = min(file["batch"] for file in voided), max(file["last_batch"] for file in voided)

        def of_files(rows: DataFrame) -> DataFrame:
            near = F.col("position").between(first * POSITIONS_PER_BATCH, (last + 1) * POSITIONS_PER_BATCH)
            file_id = file_id_of("record_id").alias("file_id")
            records = (
                rows.where(near).select("position", file_id).join(F.broadcast(marks), "file_id", "inner")
            )
            return records.withColumns({"refusal": null(TEXT), "given": null(TEXT)})

        booked = entries.standing(state.silver.select("position", "revision", "entry", "record_id"))
        state.reverse(state.compute_once(_causes(of_files(booked))), "void")
        # Left open, a record of the file could still be booked, by a rate or by its id being freed.
        _close_records(state, resolving.decided(state.held, of_files(state.held), "void"))
    return lake.frame(pa.Table.from_pylist(results, _RESULT))


def carry_out(state: RoutingState, records: DataFrame, rest_of_batch: Callable[[], None]) -> DataFrame:
    """Moves the held records and entries as these bronze records say. Gives the rows of `decisions`.

    The rest of the batch comes after the decisions on records, and before any match or close.
    """
    stated = resolving.stated(records)
    ids = union(
        [
            state.held.select("record_id", "transaction.transaction_id"),
            state.silver.select("record_id", "transaction_id"),
        ]
    ).join(stated.select("record_id"), "record_id", "left_semi")
    scheduled = state.compute_once(resolving.scheduled(stated, state.compute_once(ids)))
    files = unvoided_files_at(state.past)
    # In one round, a write-off goes before a fix of another record of the same id.
    deeds: dict[str, Callable[[RoutingState, DataFrame], DataFrame]] = {
        **{"write_off": _write_off, "fix": _fix, "accept": _accept, "restate": _restate, "void": _void},
        resolving.VOID_FILE: lambda state, due: _void_files(state, due, files),
    }
    usable = scheduled.where(F.col("refusal").isNull())
    results = [_results(scheduled.where(F.col("refusal").isNotNull()), null(TEXT))]
    turns = collect(usable.select("phase", "round", "deed").distinct())
    on_records = [turn for turn in turns if turn["deed"] in deeds]
    for turn in sorted(
        on_records, key=lambda turn: (turn["phase"], turn["round"], list(deeds).index(turn["deed"]))
    ):
        due = usable
        for name, value in turn.items():
            due = due.where(F.col(name) == value)
        results.append(deeds[turn["deed"]](state, due))
    rest_of_batch()
    for deed, judge in (("match", matches.judged), ("close", closes.judged)):
        if any(turn["deed"] == deed for turn in turns):
            judged = judge(state, usable.where(F.col("deed") == deed))
            results.append(state.snapshot.lake.frame(pa.Table.from_pylist(judged, _RESULT)))
    return (
        scheduled.drop(*resolving.NAMED_BY)
        .join(union(results), "decision", "inner")
        .withColumns({"position": F.col("decision"), "applied_at": F.lit(state.batch.started_at)})
    )
