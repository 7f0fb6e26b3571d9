"""Features from labels: what was known, at each transaction, of the fraud before it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.risk import exact
from novapay_assets.risk.features.spans import DAY, MONTH, NONE, Line, Spans, micros
from novapay_assets.risk.tables import MEASURE

# What these features read of an earlier transaction, which has one row for each of its labels.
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


class _Verdicts:
    """Labelled transactions in order of time, each with the span of new transactions that know its label."""

    def __init__(self, line: Line, labelled: pa.Table) -> None:
        self.line = line
        whole = pa.record_batch({name: labelled[name].combine_chunks() for name in labelled.column_names})
        self.rows = rows = whole.sort_by([(name, "ascending") for name in _ORDER])
        self.group, self.labelled_at = line.groups(rows), micros(rows["labelled_at"])
        self.is_fraud = np.asarray(rows["is_fraud"])
        # A label counts for a month, or until its transaction gets another.
        ends = self.labelled_at + MONTH
        same = [np.diff(rows[name].to_numpy()) == 0 for name in ("batch", "position")]
        overturned = np.flatnonzero(same[0] & same[1])
        ends[overturned] = np.minimum(ends[overturned], self.labelled_at[overturned + 1])
        spans = line.until(line.spans(rows, self.group), self.group, ends)
        starts = line.after(self.group[spans.fact], self.labelled_at[spans.fact])
        self.spans = spans.within(starts, spans.places)
        self.frauds = self.spans.of(self.is_fraud)

    def counts(self, whose: str) -> dict[str, pa.Array]:
        week = self.line.until(self.frauds, self.group, self.labelled_at + 7 * DAY)
        return {
            f"{whose}_frauds_7d": pa.array(week.count()),
            f"{whose}_frauds_30d": pa.array(self.frauds.count()),
        }


def _run(verdicts: _Verdicts) -> dict[str, pa.Array]:
    """Features of a merchant's run: its frauds since the last transaction that is known to be good."""
    line, rows = verdicts.line, verdicts.rows
    frauds = np.flatnonzero(verdicts.is_fraud)
    # A fraud's rank among frauds, which a good transaction shares with the fraud before it.
    ranks = verdicts.is_fraud.cumsum() - 1
    floor = np.maximum(verdicts.spans.of(~verdicts.is_fraud).largest(ranks), -1)
    # Few transactions follow a run of frauds, so the costly search is made only for those.
    asking = verdicts.frauds.largest(ranks) > floor
    before = np.concatenate([[0], asking.cumsum()])
    seen = Spans(
        verdicts.frauds.fact, before[verdicts.frauds.start], before[verdicts.frauds.stop], before[-1]
    )
    is_ordinary = np.asarray(pc.invert(rows["is_large"]))

    length, ordinary, began = (np.full(len(asking), nothing) for nothing in (0, 0, NONE))
    length[asking], first = seen.first_above(ranks, floor[asking])
    ordinary[asking], _ = seen.of(is_ordinary).first_above(ranks, floor[asking])
    began[asking] = micros(rows["as_at"])[frauds[first]]
    return {
        "merchant_fraud_run": pa.array(length),
        "merchant_fraud_run_days": exact.decimals(*line.elapsed(began, DAY), MEASURE),
        "merchant_fraud_run_ordinary": pa.array(ordinary),
    }


def of_customers(new: pa.RecordBatch, labelled: pa.Table) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
    line = Line(new, "customer_id")
    return line.rows, _Verdicts(line, labelled).counts("customer")


def of_merchants(new: pa.RecordBatch, labelled: pa.Table) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
    line = Line(new, "merchant")
    verdicts = _Verdicts(line, labelled)
    found = verdicts.counts("merchant") | {"merchant_labelled_30d": pa.array(verdicts.spans.count())}
    return line.rows, found | _run(verdicts)
