"""Features from labels: what was known, at each transaction, of the fraud before it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.risk.features import exact_integers
from novapay_assets.risk.features.windows import DAY, MONTH, NONE, Line, Spans, micros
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
# What they read of a label. A chargeback that is won is withdrawn, from that time and that batch.
LABEL = ("is_fraud", "labelled_at", "label_position", "label_batch", "withdrawn_at", "withdrawn_in")


def in_order(labelled: pa.Table) -> pa.RecordBatch:
    whole = pa.record_batch({name: labelled[name].combine_chunks() for name in labelled.column_names})
    return whole.sort_by([(name, "ascending") for name in _ORDER])


def standing(line: Line, rows: pa.RecordBatch, group: np.ndarray, spans: Spans) -> Spans:
    """The spans of labelled transactions, cut to where each label is known and is its transaction's last."""

    def known_from(time: str, batch: str) -> np.ndarray:
        is_past = line.after(group, rows[time].cast(pa.int64()).fill_null(0).to_numpy())
        return np.maximum(is_past, line.knowing(group, rows[batch]))[spans.fact]

    is_another = np.ones(len(rows), bool)
    is_another[1:] = np.diff(rows["batch"].to_numpy()) | np.diff(rows["position"].to_numpy())
    known = spans.within(known_from("labelled_at", "label_batch"), known_from("withdrawn_at", "withdrawn_in"))
    return known.last_of(is_another.cumsum())


class _Verdicts:
    """Labelled transactions in order of time, each with the span of new transactions that know its label."""

    def __init__(self, line: Line, labelled: pa.Table) -> None:
        self.line = line
        self.rows = rows = in_order(labelled)
        self.group, self.labelled_at = line.groups(rows), micros(rows["labelled_at"])
        self.is_fraud = np.asarray(rows["is_fraud"])
        spans = standing(line, rows, self.group, line.spans(rows, self.group))
        self.spans = line.until(spans, self.group, self.labelled_at + MONTH)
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
        "merchant_fraud_run_days": exact_integers.decimals(*line.elapsed(began, DAY), MEASURE),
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
