"""Checks on scoring."""

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.views import not_accepted
from novapay_assets.ingestion.tables import BRONZE, ID
from novapay_assets.lake.engine.frames import Row, undescribed, union
from novapay_assets.lake.findings import CheckContext, Finding, first_and_count
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk.labels import chargebacks, resolving
from novapay_assets.risk.policy.loading import load_policy
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets.words import counted


def policy_valid(context: CheckContext) -> Finding:
    policy = load_policy(context.home, context.commit_log.last)
    if not policy.fault:
        return Finding(True, f"policy {policy.version} is in force")
    return Finding(
        passed=False,
        summary=f"the policy is invalid; scoring goes on under the last good one, {policy.version}",
        severity="error",
        offenders=[policy.fault],
        remedy="Mend it, and try it with `novapay policy check FILE`.",
    )


def ambiguous_labels(snapshot: Snapshot, after: int = 0) -> DataFrame | None:
    """Those that no later label with a feed has replaced, and that nobody has accepted."""
    stated = snapshot.upto(LABELS, after)
    unnamed = stated.where(F.col("feed").isNull())
    if len(snapshot.feeds) < 2 or unnamed.isEmpty():
        return None
    named = (
        stated.where(F.col("feed").isNotNull())
        .groupBy("transaction_id")
        .agg(F.max("position").alias("named"))
    )
    unclear = resolving.ambiguous(unnamed, snapshot.upto(RISK_SCORES)).join(named, "transaction_id", "left")
    places = snapshot.upto(BRONZE, after).select("batch", "position", "record_id", "_file", "_line")
    unmended = unclear.where(F.coalesce("named", F.lit(0)) < F.col("position"))
    return not_accepted(snapshot, "labels_unambiguous", unmended.join(places, "position", "inner"))


def labels_unambiguous(context: CheckContext) -> Finding:
    snapshot = context.after("risk_scores")
    found: list[Row] = []
    count = 0
    has_labels = "labels" in context.commit_log.kinds(context.seen, snapshot.batch)
    if has_labels and (unclear := ambiguous_labels(snapshot, context.seen)):
        found, count = first_and_count(unclear, F.desc("batch"), "position")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'label')} without a feed, for an id that several feeds have",
        offenders=[f"{row['_file']}, line {row['_line']}: {row['transaction_id']}" for row in found],
        remedy="Land them again with a feed column, or run `novapay accept labels_unambiguous`.",
    )


def unmatched_labels(snapshot: Snapshot, after: int = 0) -> DataFrame | None:
    """The labels and chargebacks that are about no scored transaction, and that nobody has accepted."""
    places = snapshot.upto(BRONZE).select("position", "record_id", "_file", "_line")
    stated = (
        snapshot.upto(LABELS, after) if "labels" in snapshot.commit_log.kinds(after, snapshot.batch) else None
    )
    disputed = chargebacks.as_labels(snapshot).filter(pc.field("batch") > after)
    sources = [each for each in (stated, snapshot.lake.frame(disputed) if disputed else None) if each]
    if not sources:
        return None
    asked = union(undescribed(each, ["batch", "position", *ID]) for each in sources)
    unmatched = resolving.unmatched(asked, snapshot.with_ids(RISK_SCORES, asked))
    return (
        None
        if unmatched.isEmpty()
        else not_accepted(snapshot, "labels_match", unmatched.join(places, "position", "inner"))
    )


def labels_match(context: CheckContext) -> Finding:
    found: list[Row] = []
    count = 0
    if unmatched := unmatched_labels(context.after("risk_scores"), context.seen):
        found, count = first_and_count(unmatched, F.desc("batch"), "position")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'label')} about no scored transaction",
        offenders=[
            f"{row['_file']}, line {row['_line']}: {row['transaction_id']}"
            + (f" of feed {row['feed']}" if row["feed"] else "")
            for row in found
        ],
        remedy="Each counts once its transaction lands. If its id or its feed is wrong, land it again. Then, "
        "or if the payment is from before the lake began, run `novapay accept labels_match`.",
        figures={"unmatched_labels": count},
    )
