"""Checks on scoring."""

from pyspark.sql import functions as F

from novapay_assets.lake import tables
from novapay_assets.lake.frames import Row
from novapay_assets.payments import labels
from novapay_assets.steps.checks.check import Check, Finding, Scene, first_and_count
from novapay_assets.steps.terms import read_terms
from novapay_assets.words import counted


def policy_valid(scene: Scene) -> Finding:
    """policy.toml is valid. While it is not, scoring goes on under the last good policy."""
    terms = read_terms(scene.home, scene.journal.last)
    if not terms.policy_fault:
        return Finding(True, f"policy {terms.policy_version} is in force")
    return Finding(
        passed=False,
        summary=f"the policy is invalid; scoring goes on under the last good one, {terms.policy_version}",
        severity="error",
        offenders=[terms.policy_fault],
        remedy="Mend it, and try it with `novapay policy check FILE`.",
    )


def labels_unambiguous(scene: Scene) -> Finding:
    """A label without a feed names an id that only one feed has. Otherwise it counts for none of them."""
    known = scene.after("risk_scores")
    found: list[Row] = []
    count = 0
    if "labels" in scene.journal.kinds(scene.seen, known.batch) and len(known.feeds) > 1:
        unnamed = known.facts(tables.LABELS, scene.seen).where(F.col("feed").isNull())
        if not unnamed.isEmpty():
            unclear = labels.ambiguous(unnamed, known.facts(tables.RISK_SCORES))
            places = known.facts(tables.BRONZE, scene.seen).select("position", "_file", "_line")
            found, count = first_and_count(unclear.join(places, "position", "inner"), "position")
    return Finding(
        passed=not count,
        summary=f"{counted(count, 'new label')} without a feed, for an id that several feeds have",
        offenders=[f"{row['_file']}, line {row['_line']}: {row['transaction_id']}" for row in found],
        remedy="Land them again with a feed column.",
    )


CHECKS = (Check("risk_scores", policy_valid, timed=True), Check("risk_scores", labels_unambiguous, news=True))
