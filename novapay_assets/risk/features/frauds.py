"""Computes the features from labels: what was known, at each transaction, about the frauds before it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.risk.features import exact_integers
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


def in_order(labelled: pa.Table) -> pa.RecordBatch:
    """Returns the labelled transactions in order of time, each with its labels in order of time."""
    whole = pa.record_batch({name: labelled[name].combine_chunks() for name in labelled.column_names})
    return whole.sort_by([(name, "ascending") for name in _ORDER])


def where_label_is_latest(
    partition: SortedPartition, rows: pa.RecordBatch, group: np.ndarray, ranges: WindowRanges
) -> WindowRanges:
    """Narrows each label's range to the rows for which it is known and is its transaction's latest label."""

    def known_from(time: str, batch: str) -> np.ndarray:
        is_past = partition.first_row_after(group, rows[time].cast(pa.int64()).fill_null(0).to_numpy())
        return np.maximum(is_past, partition.first_row_from_batch(group, rows[batch]))[ranges.fact]

    is_another = np.ones(len(rows), bool)
    is_another[1:] = np.diff(rows["batch"].to_numpy()) | np.diff(rows["position"].to_numpy())
    known = ranges.within(
        known_from("labelled_at", "label_batch"), known_from("withdrawn_at", "withdrawn_in")
    )
    return known.last_of(is_another.cumsum())


class _KnownLabels:
    """Labelled transactions in order of time, each with the range of new transactions that know its label."""

    def __init__(self, partition: SortedPartition, labelled: pa.Table) -> None:
        self.partition = partition
        self.rows = rows = in_order(labelled)
        self.group, self.labelled_at = partition.groups(rows), micros(rows["labelled_at"])
        self.is_fraud = np.asarray(rows["is_fraud"])
        ranges = where_label_is_latest(partition, rows, self.group, partition.ranges(rows, self.group))
        self.ranges = partition.until(ranges, self.group, self.labelled_at + MONTH)
        self.frauds = self.ranges.of(self.is_fraud)

    def counts(self, prefix: str) -> dict[str, pa.Array]:
        week = self.partition.until(self.frauds, self.group, self.labelled_at + 7 * DAY)
        return {
            f"{prefix}_frauds_7d": pa.array(week.count()),
            f"{prefix}_frauds_30d": pa.array(self.frauds.count()),
        }


def _fraud_run(labels: _KnownLabels) -> dict[str, pa.Array]:
    """Returns the features of a merchant's run: its frauds since its last transaction known to be good."""
    partition, rows = labels.partition, labels.rows
    frauds = np.flatnonzero(labels.is_fraud)
    # Each fraud's rank among the frauds. A good transaction shares the rank of the fraud before it.
    ranks = labels.is_fraud.cumsum() - 1
    floor = np.maximum(labels.ranges.of(~labels.is_fraud).largest(ranks), -1)
    # Few transactions follow a run of frauds, so the expensive search is limited to those.
    follows_run = labels.frauds.largest(ranks) > floor
    before = np.concatenate([[0], follows_run.cumsum()])
    seen = WindowRanges(
        labels.frauds.fact, before[labels.frauds.start], before[labels.frauds.stop], before[-1]
    )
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
    return partition.rows, _KnownLabels(partition, labelled).counts("customer")


def of_merchants(new: pa.RecordBatch, labelled: pa.Table) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
    """Returns the new transactions, reordered, and the features of their merchants' known frauds."""
    partition = SortedPartition(new, "merchant")
    labels = _KnownLabels(partition, labelled)
    found = labels.counts("merchant") | {"merchant_labelled_30d": pa.array(labels.ranges.count())}
    return partition.rows, found | _fraud_run(labels)
