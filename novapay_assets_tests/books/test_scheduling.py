from decimal import Decimal

from novapay_assets.books.decisions import resolving
from novapay_assets.books.routing import router
from novapay_assets.lake.engine.frames import collect
from novapay_assets_tests.frames import bronze, record


def stated(spark, *wishes):
    return resolving.stated(bronze(spark, [{"decision": wish} for wish in wishes], batch=2))


def schedule(spark, *wishes):
    """Records r0 and r1 have the id a, and r2 has b."""
    ids = bronze(spark, [record(id) for id in "aab"]).select("record_id", "transaction.transaction_id")
    rows = collect(resolving.scheduled(stated(spark, *wishes), ids).orderBy("decision"))
    return [row["refusal"] or (row["phase"], row["round"]) for row in rows]


def test_only_decisions_that_bear_on_each_other_take_turns(spark):
    wishes = [
        ({"action": "fix", "record_id": "r0"}, (0, 1)),
        ({"action": "write_off", "record_id": "r1"}, (0, 1)),
        ({"action": "fix", "record_id": "r0"}, (0, 2)),
        ({"action": "void", "transaction_id": "a"}, (0, 3)),
        ({"action": "void", "transaction_id": "b"}, (0, 1)),
        ({"action": "void", "file": "x.csv"}, (1, 1)),
        ({"action": "void", "file": "y.csv"}, (1, 1)),
        ({"action": "restate", "transaction_id": "a"}, (2, 1)),
        ({"action": "fix", "record_id": "r2", "transaction_id": "a"}, (3, 1)),
        ({"action": "accept", "transaction_id": "a"}, (4, 1)),
        ({"action": "fix"}, "it has no record_id or transaction_id"),
        ({"action": "close", "period": "Mar-26"}, "period is no month, such as 2026-03"),
    ]
    assert schedule(spark, *(wish for wish, _ in wishes)) == [turn for _, turn in wishes]


def test_a_runaway_file_is_cut_short(spark):
    *_, last, refused = schedule(spark, *[{"action": "void", "transaction_id": "a"}] * 21)
    assert (last, refused) == ((0, 20), "more than 20 decisions on one transaction came in one batch")


def test_a_fix_changes_only_the_one_record_and_the_values_that_it_names(spark):
    held = router.new_candidates(bronze(spark, [record("a", "-1"), record("a", "-2"), record("b", "-3")]))
    wishes = stated(spark, *({"action": "fix", "transaction_id": id, "amount": Decimal(5)} for id in "abc"))
    eligible = held.select("position", "record_id", "feed", "transaction.transaction_id")
    targets = resolving.aimed(wishes, eligible, "open record")
    assert [row["refusal"] for row in collect(targets.orderBy("decision"))] == [
        "it could apply to 2 records: give record_id",
        None,
        "it names no open record",
    ]
    fixed = resolving.fixed(resolving.decided(held, targets, "fix"))
    assert collect(fixed.select("record_id", "transaction.amount", "transaction.currency", "problem")) == [
        {"record_id": "r2", "amount": 5, "currency": "EUR", "problem": None}
    ]
