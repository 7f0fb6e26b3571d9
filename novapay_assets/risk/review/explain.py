"""Why a transaction scored as it did, and what it would score on all that is known now."""

from pyspark.sql import functions as F

from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import customers
from novapay_assets.reference.tables import LABELS
from novapay_assets.reference.views import customers_at
from novapay_assets.risk.policy import conditions, policy_of
from novapay_assets.risk.review.hindsight import hindsight
from novapay_assets.risk.views import latest_labels


def _customer(then: Snapshot, score: Row) -> Row | None:
    if score["customer_id"] is None:
        return None
    named = then.lake.spark.range(1).select(F.lit(score["customer_id"]).alias("customer_id"))
    versions = customers_at(then, named).where(customers.holds_at(F.lit(score["as_at"])))
    return next(iter(collect(versions.drop("valid_to", "is_current"))), None)


def explain(now: Snapshot, score: Row) -> Row:
    """A stored score, with its signals, its customer, its label and its hindsight."""
    policy = policy_of(now.commit_log.batch(score["batch"]))
    signals = [
        {
            "signal": name,
            "fired": name in score["reasons"],
            "points": signal.points,
            "when": signal.when,
            "values": {feature: score["inputs"][feature] for feature in conditions.features_in(signal.when)},
        }
        for name, signal in policy.signals.items()
    ]
    stated = now.upto(LABELS).where(F.col("transaction_id") == score["transaction_id"])
    labels = latest_labels(now, stated).where(F.col("feed") == score["feed"])
    kept = (
        "record_id",
        "feed",
        "transaction_id",
        "customer_id",
        "transaction_date",
        "as_at",
        "batch",
        "scored_at",
        "score",
        "level",
        "reasons",
        "policy_version",
        "inputs",
    )
    return {name: score[name] for name in kept} | {
        "thresholds": {"review": policy.review, "alert": policy.alert},
        "signals": signals,
        "customer": _customer(Snapshot(now.commit_log, score["batch"]), score),
        "label": next(iter(collect(labels.select("is_fraud", "labelled_at", "reason"))), None),
        "hindsight": hindsight(now, score, policy),
    }
