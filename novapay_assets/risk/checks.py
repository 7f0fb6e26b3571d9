"""Checks on scoring."""

from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.findings import Check, CheckContext, Finding, first_and_count
from novapay_assets.lake.frames import Row
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk import labels
from novapay_assets.risk.config import read_config
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets.words import counted


def policy_valid(context: CheckContext) -> Finding:
    """policy.toml is valid. While it is not, scoring goes on under the last good policy."""
    config = read_config(context.home, context.commit_log.last)
    if not config.policy_fault:
        return Finding(True, f"policy {config.policy_version} is in force")
    return Finding(
        passed=False,
        summary=f"the policy is invalid; scoring goes on under the last good one, {config.policy_version}",
        severity="error",
        offenders=[config.policy_fault],
        remedy="Mend it, and try it with `novapay policy check FILE`.",
    )


def labels_unambiguous(context: CheckContext) -> Finding:
    """A label without a feed names an id that only one feed has. Otherwise it counts for none of them."""
    snapshot = context.after("risk_scores")
    found: list[Row] = []
    count = 0
    if "labels" in context.commit_log.kinds(context.seen, snapshot.batch) and len(snapshot.feeds) > 1:
        unnamed = snapshot.upto(LABELS, context.seen).where(F.col("feed").isNull())
        if not unnamed.isEmpty():
            unclear = labels.ambiguous(unnamed, snapshot.upto(RISK_SCORES))
            places = snapshot.upto(BRONZE, context.seen).select("position", "_file", "_line")
            found, count = first_and_count(unclear.join(places, "position", "inner"), "position")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'new label')} without a feed, for an id that several feeds have",
        offenders=[f"{row['_file']}, line {row['_line']}: {row['transaction_id']}" for row in found],
        remedy="Land them again with a feed column.",
    )


CHECKS = (Check("risk_scores", policy_valid, timed=True), Check("risk_scores", labels_unambiguous, news=True))
