"""Which transaction a label is about, and how alerts are grouped into cases."""

from novapay_assets.lake.engine.frames import collect
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk.cases import flagged
from novapay_assets.risk.labels import resolving
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets_tests.frames import at, frame


def test_a_label_finds_its_transaction_and_the_latest_label_wins(spark):
    uses = [("a", "only", 1), ("a", "both", 1), ("b", "both", 2), ("b", "reused", 1), ("a", "reused", 9)]
    scored = [{"feed": feed, "transaction_id": id, "as_at": at(f"2025-03-0{day}")} for feed, id, day in uses]
    stated = [
        (None, "only", 6, "latest: by date"),
        ("a", "only", 5, "overturned"),
        ("b", "both", 4, "overturned by the next line"),
        ("b", "both", 4, "latest: the last of its date"),
        (None, "both", 5, "ambiguous"),
        (None, "reused", 5, "latest: the other feed came later"),
        (None, "unknown", 5, "about nothing"),
    ]
    rows = [
        {
            "feed": feed,
            "transaction_id": id,
            "labelled_at": at(f"2025-03-0{day}"),
            "reason": why,
            "position": n,
        }
        for n, (feed, id, day, why) in enumerate(stated)
    ]
    both = frame(spark, LABELS, rows), frame(spark, RISK_SCORES, scored)
    latest = collect(resolving.latest(resolving.with_feed(*both)))
    assert sorted((row["position"], row["feed"]) for row in latest) == [(0, "a"), (3, "b"), (5, "b")]
    assert collect(resolving.ambiguous(*both)) == [{"transaction_id": "both", "position": 4}]


def test_a_burst_is_one_case(spark):
    alerts = [
        ("first", "c1", "2025-03-01T21:00", "first"),
        ("three hours on", "c1", "2025-03-02T00:00", "first"),
        ("chained", "c1", "2025-03-02T02:00", "first"),
        ("after a pause", "c1", "2025-03-02T05:01", "after a pause"),
        ("another's", "c2", "2025-03-02T00:01", "another's"),
        ("nobody's", None, "2025-03-02T00:01", "nobody's"),
        ("nobody's too", None, "2025-03-02T00:02", "nobody's too"),
    ]
    rows = [
        {"record_id": id, "customer_id": customer, "as_at": at(when), "business_date": at(when).date()}
        for id, customer, when, _ in alerts
    ]
    found = collect(flagged.with_case(frame(spark, RISK_SCORES, rows), ["record_id"]))
    assert sorted((row["record_id"], row["case_id"]) for row in found) == sorted(
        (each[0], each[3]) for each in alerts
    )
