"""Reads the labels, whether landed or from chargebacks, and the lists, as they were known at a batch."""

from collections import defaultdict
from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import Row, collect, null, union, without_descriptions
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import LABELS, LISTS
from novapay_assets.risk.labels import chargebacks, resolving
from novapay_assets.risk.policy import lists
from novapay_assets.risk.policy.context import Context
from novapay_assets.risk.policy.lists import Lists
from novapay_assets.risk.policy.model import Policy
from novapay_assets.risk.tables import RISK_SCORES

VERDICT_COLUMNS = ("verdict", "verdict_at", "verdict_reason", "verdict_by")
# Keeps only the labels that the caller needs. It is applied first, because finding a label's feed searches
# the scores.
LabelFilter = Callable[[DataFrame], DataFrame]


def _all(found: DataFrame) -> DataFrame:
    return found


def has_labels(snapshot: Snapshot) -> bool:
    return bool(snapshot.batches_with("labels") or chargebacks.as_labels(snapshot))


def _with_feed(snapshot: Snapshot, stated: DataFrame, past: Snapshot, new: DataFrame | None) -> DataFrame:
    if len(snapshot.feeds) == 1:
        return stated.withColumn("feed", F.coalesce("feed", F.lit(snapshot.feeds[0])))
    if not snapshot.lake.arrow(LABELS, ["feed"])["feed"].null_count:
        return stated
    unnamed = stated.where(F.col("feed").isNull()).select("transaction_id")
    scored = filter(None, (past.with_keys(RISK_SCORES, "transaction_id", unnamed), new))
    return resolving.with_feed(stated, union(without_descriptions(each, [*ID, "as_at"]) for each in scored))


def known_labels(
    snapshot: Snapshot, keep: LabelFilter = _all, past: Snapshot | None = None, new: DataFrame | None = None
) -> DataFrame:
    """Returns every known label with its feed.

    A missing feed comes from the stored scores. While a batch is being scored, it comes from those up to
    `past`, and from the `new` rows.
    """
    stated = _with_feed(snapshot, keep(snapshot.upto(LABELS)), past or snapshot, new)
    stated = stated.withColumns({name: null(kind) for name, kind in chargebacks.OWN})
    if not (disputed := chargebacks.as_labels(snapshot)):
        return stated
    raised = keep(snapshot.lake.frame(disputed))
    parts = resolving.overruled(stated, raised), raised
    return union(without_descriptions(each, disputed.column_names) for each in parts)


def latest_labels(snapshot: Snapshot, keep: LabelFilter = _all) -> DataFrame:
    """Returns each transaction's latest label that is not withdrawn."""
    return resolving.latest(known_labels(snapshot, keep).where(F.col("withdrawn_at").isNull()))


def context_at(snapshot: Snapshot, *policies: Policy) -> Context:
    """Returns the context for these policies' conditions, with the lists that they use."""
    names, used = {name for policy in policies for name in policy.lists}, Lists()
    if names and snapshot.batches_with("lists"):
        used = Lists(snapshot.upto(LISTS).where(F.col("list").isin(*names)).select(*lists.READ).toArrow())
    return Context.of(used, snapshot.commit_log.batch(snapshot.batch).config)


def about(transactions: DataFrame) -> LabelFilter:
    """Returns a filter that keeps the labels with the ids of these transactions."""
    return lambda found: found.join(transactions.select("transaction_id"), "transaction_id", "left_semi")


def with_verdicts(snapshot: Snapshot, transactions: DataFrame, among: DataFrame | None = None) -> DataFrame:
    """Adds each transaction's latest label. `among` may give the same ids in a cheaper frame."""
    verdicts = latest_labels(snapshot, about(among or transactions)).select(
        *ID,
        F.when(F.col("is_fraud"), "fraud").otherwise("good").alias("verdict"),
        F.col("labelled_at").alias("verdict_at"),
        F.col("reason").alias("verdict_reason"),
        F.col("decided_by").alias("verdict_by"),
    )
    return transactions.join(verdicts, ID, "left")


def all_labels(snapshot: Snapshot, transactions: DataFrame) -> defaultdict[tuple[str, str], list[Row]]:
    """Returns every label of a few transactions, oldest first, by feed and id. Some may be withdrawn."""
    found = defaultdict(list)
    if has_labels(snapshot):
        for label in collect(known_labels(snapshot, about(transactions)).orderBy("labelled_at", "position")):
            found[label["feed"], label["transaction_id"]].append(label)
    return found


def verdict_of(labels: list[Row]) -> Row:
    """Returns the columns of `with_verdicts`, for one transaction's result of `all_labels`."""
    for label in reversed(labels):
        if label["withdrawn_at"] is None:
            stated = (
                "fraud" if label["is_fraud"] else "good",
                *map(label.get, ("labelled_at", "reason", "decided_by")),
            )
            return dict(zip(VERDICT_COLUMNS, stated, strict=True))
    return dict.fromkeys(VERDICT_COLUMNS)
