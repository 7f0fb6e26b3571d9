"""Computes the features from labels: what was known, at each transaction, about the frauds before it."""

from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.risk.features import exact_integers
from novapay_assets.risk.features.aggregates import Facts, Window
from novapay_assets.risk.features.windows import DAY, MONTH, NONE, SortedPartition, WindowRanges, micros
from novapay_assets.risk.tables import MEASURE

# The columns that these features read from an earlier transaction, which has one row for each of its labels.
READ = (
    "batch",
    "position",
    "feed",
    "transaction_id",
    "customer_id",
    "merchant",
    "as_at",
    "replaced_at",
    "is_large",
)
_ORDER = ("as_at", "feed", "transaction_id", "batch", "position", "labelled_at", "label_position")
# The columns that they read from a label. A chargeback that is won is withdrawn at `withdrawn_at`, from the
# batch `withdrawn_in`.
LABEL = ("is_fraud", "labelled_at", "label_position", "label_batch", "withdrawn_at", "withdrawn_in")

# These windows run from the time of a label.
_FRAUDS_7D, _FRAUDS_30D = (Window("count", days * DAY, where=itemgetter("is_fraud")) for days in (7, 30))
CUSTOMER_WINDOWS = {"customer_frauds_7d": _FRAUDS_7D, "customer_frauds_30d": _FRAUDS_30D}
MERCHANT_WINDOWS = {
    "merchant_frauds_7d": _FRAUDS_7D,
    "merchant_frauds_30d": _FRAUDS_30D,
    "merchant_labelled_30d": Window("count", MONTH),
}


def in_order(labelled: pa.Table) -> pa.RecordBatch:
    """Returns the labelled transactions in order of time, each with its labels in order of time."""
    whole = pa.record_batch({name: labelled[name].combine_chunks() for name in labelled.column_names})
    return whole.sort_by([(name, "ascending") for name in _ORDER])


def _transactions(rows: pa.RecordBatch) -> np.ndarray:
    """Numbers the rows of `in_order`, giving the labels of one transaction the same number."""
    is_another = np.ones(len(rows), bool)
    is_another[1:] = np.diff(rows["batch"].to_numpy()) | np.diff(rows["position"].to_numpy())
    return is_another.cumsum()


def where_label_is_latest(
    partition: SortedPartition, rows: pa.RecordBatch, group: np.ndarray, ranges: WindowRanges
) -> WindowRanges:
    """Narrows each label's range to the rows for which it is known and is its transaction's latest label."""

    def known_from(time: str, batch: str) -> np.ndarray:
        is_past = partition.first_row_after(group, rows[time].cast(pa.int64()).fill_null(0).to_numpy())
        return np.maximum(is_past, partition.first_row_from_batch(group, rows[batch]))[ranges.fact]

    known = ranges.within(
        known_from("labelled_at", "label_batch"), known_from("withdrawn_at", "withdrawn_in")
    )
    return known.last_of(_transactions(rows))


def labelled_after(seen: WindowRanges, rows: pa.RecordBatch, batches: np.ndarray) -> pa.Array:
    """Counts the frauds that each row sees, and that were first labelled after its batch in `batches`.

    It is the first label that matters, so that a late chargeback does not turn a known fraud into a new one.
    """
    transaction, is_fraud = _transactions(rows), np.asarray(rows["is_fraud"])
    label_batch = rows["label_batch"].to_numpy()
    first = np.full(len(rows) + 1, label_batch.max())
    np.minimum.at(first, transaction[is_fraud], label_batch[is_fraud])
    return pa.array(seen.first_above(first[transaction], batches)[0])


def _known_labels(partition: SortedPartition, labelled: pa.Table) -> Facts:
    """Returns the labelled transactions of the month before each row, with the label that the row knows."""
    rows = in_order(labelled)
    group = partition.groups(rows)
    ranges = where_label_is_latest(partition, rows, group, partition.ranges(rows, group))
    return Facts(partition, rows, group, ranges, since="labelled_at")


def _fraud_run(labels: Facts) -> dict[str, pa.Array]:
    """Returns the features of a merchant's run: its frauds since its last transaction known to be good."""
    partition, rows = labels.partition, labels.rows
    is_fraud, labelled, of_frauds = (
        np.asarray(rows["is_fraud"]),
        labels.within(MONTH),
        labels.seen_in(_FRAUDS_30D),
    )
    frauds = np.flatnonzero(is_fraud)
    # Each fraud's rank among the frauds. A good transaction shares the rank of the fraud before it.
    ranks = is_fraud.cumsum() - 1
    floor = np.maximum(labelled.of(~is_fraud).largest(ranks), -1)
    # Few transactions follow a run of frauds, so the expensive search is limited to those.
    follows_run = of_frauds.largest(ranks) > floor
    before = np.concatenate([[0], follows_run.cumsum()])
    seen = WindowRanges(of_frauds.fact, before[of_frauds.start], before[of_frauds.stop], before[-1])
    is_ordinary = np.asarray(pc.invert(rows["is_large"]))

    length, ordinary, began = (np.full(len(follows_run), default) for default in (0, 0, NONE))
    length[follows_run], first = seen.first_above(ranks, floor[follows_run])
    ordinary[follows_run], _ = seen.of(is_ordinary).first_above(ranks, floor[follows_run])
    began[follows_run] = micros(rows["as_at"])[frauds[first]]
    return {
        "merchant_fraud_run": pa.array(length),
        "merchant_fraud_run_days": exact_integers.decimals(*partition.elapsed(began, DAY), MEASURE),
        "merchant_fraud_run_ordinary": pa.array(ordinary),
    }


def of_customers(new: pa.RecordBatch, labelled: pa.Table) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
    """Returns the new transactions, reordered, and the counts of their customers' known frauds."""
    partition = SortedPartition(new, "customer_id")
    return partition.rows, _known_labels(partition, labelled).features(CUSTOMER_WINDOWS)


def of_merchants(new: pa.RecordBatch, labelled: pa.Table) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
    """Returns the new transactions, reordered, and the features of their merchants' known frauds."""
    partition = SortedPartition(new, "merchant")
    labels = _known_labels(partition, labelled)
    return partition.rows, labels.features(MERCHANT_WINDOWS) | _fraud_run(labels)
