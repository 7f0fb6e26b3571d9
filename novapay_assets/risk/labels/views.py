"""Labels, stated or from chargebacks, and lists, as they were known at a batch."""

from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import null, undescribed, union
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import LABELS, LISTS
from novapay_assets.risk.labels import chargebacks, resolving
from novapay_assets.risk.policy import Policy, lists
from novapay_assets.risk.policy.lists import Lists
from novapay_assets.risk.tables import RISK_SCORES

# Keeps the labels that its caller needs, before any is sought among the scores.
Choice = Callable[[DataFrame], DataFrame]


def _all(found: DataFrame) -> DataFrame:
    return found


def has_labels(snapshot: Snapshot) -> bool:
    return bool(snapshot.batches_with("labels") or chargebacks.as_labels(snapshot))


def _with_feed(snapshot: Snapshot, stated: DataFrame, scored: DataFrame | None) -> DataFrame:
    if len(snapshot.feeds) == 1:
        return stated.withColumn("feed", F.coalesce("feed", F.lit(snapshot.feeds[0])))
    if stated.where(F.col("feed").isNull()).isEmpty():
        return stated
    return resolving.with_feed(stated, scored or snapshot.upto(RISK_SCORES))


def known_labels(snapshot: Snapshot, choose: Choice = _all, scored: DataFrame | None = None) -> DataFrame:
    """Each with the feed that it is about, going by the stored scores or by these."""
    stated = _with_feed(snapshot, choose(snapshot.upto(LABELS)), scored)
    stated = stated.withColumns({name: null(kind) for name, kind in chargebacks.OWN})
    if not (disputed := chargebacks.as_labels(snapshot)):
        return stated
    raised = choose(snapshot.lake.frame(disputed))
    parts = resolving.overruled(stated, raised), raised
    return union(undescribed(each, disputed.column_names) for each in parts)


def latest_labels(snapshot: Snapshot, choose: Choice = _all) -> DataFrame:
    """Each transaction's latest that is not withdrawn."""
    return resolving.standing(known_labels(snapshot, choose).where(F.col("withdrawn_at").isNull()))


def lists_at(snapshot: Snapshot, *policies: Policy) -> Lists:
    """Those that the policies ask."""
    names = {name for policy in policies for name in policy.lists}
    if not (names and snapshot.batches_with("lists")):
        return Lists()
    return Lists(snapshot.upto(LISTS).where(F.col("list").isin(*names)).select(*lists.READ).toArrow())


def about(transactions: DataFrame) -> Choice:
    return lambda found: found.join(transactions.select("transaction_id"), "transaction_id", "left_semi")


def with_verdicts(snapshot: Snapshot, transactions: DataFrame, among: DataFrame | None = None) -> DataFrame:
    """Adds each one's latest label. `among` has their ids too, and is quicker to compute."""
    verdicts = latest_labels(snapshot, about(among or transactions)).select(
        *ID,
        F.when(F.col("is_fraud"), "fraud").otherwise("good").alias("verdict"),
        F.col("labelled_at").alias("verdict_at"),
        F.col("reason").alias("verdict_reason"),
        F.col("decided_by").alias("verdict_by"),
    )
    return transactions.join(verdicts, ID, "left")
