"""Keeps the scores of labelled frauds at hand. A label may be about a transaction of any age."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference.tables import LABELS
from novapay_assets.risk.tables import CHARGEBACKS, FRAUD_SCORES, RISK_SCORES


def _accused(snapshot: Snapshot, after: int) -> DataFrame:
    """The ids alone, and chargebacks of any kind: a copy too many does no harm."""
    stated = snapshot.upto(LABELS, after).where("is_fraud").select("transaction_id").distinct()
    return stated.join(
        snapshot.upto(CHARGEBACKS, after).select("transaction_id").distinct(), "transaction_id", "full"
    )


def batch_rows(snapshot: Snapshot) -> list[DataFrame]:
    """What `fraud_scores` lacks of the scores before the batch, by the labels known in it."""
    past, batch = snapshot.before, snapshot.commit_log.batch(snapshot.batch)
    disputed_in = snapshot.lake.arrow(CHARGEBACKS, ["batch"], [("batch", "<=", batch.batch)])["batch"]
    labelled_in = {*snapshot.batches_with("labels"), *disputed_in.unique().to_pylist()}
    if not (past.batch and labelled_in):
        return []
    asked = [(past.in_batch(RISK_SCORES), _accused(past, 0))]
    if batch.batch in labelled_in:
        newly = _accused(snapshot, past.batch).join(_accused(past, 0), "transaction_id", "left_anti")
        asked.append((past.with_ids(RISK_SCORES, newly), newly))
    found = (snapshot.lake.compute_once(ids.join(scores, "transaction_id", "inner")) for scores, ids in asked)
    return [rows.withColumn("scored_in", F.col("batch")) for rows in found if not rows.isEmpty()]


def of_frauds(snapshot: Snapshot, past: Snapshot) -> DataFrame:
    """Scores of `past`, among which are all that have a fraud label."""
    if past.batch == snapshot.batch:
        # Hindsight sees this batch's own scores too, which `fraud_scores` does not have yet.
        return past.upto(RISK_SCORES)
    return snapshot.upto(FRAUD_SCORES).withColumn("batch", F.col("scored_in"))
