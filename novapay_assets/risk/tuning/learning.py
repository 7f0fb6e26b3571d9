"""Learns the signals of a policy from labelled transactions, in two stages.

Gradient boosting first estimates each transaction's probability of fraud (`boosting.py`). A few rules are
then chosen to match those probabilities (`rule_selection.py`), which are far less noisy than the labels.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from novapay_assets.risk.policy.model import Signal
from novapay_assets.risk.tuning import field_kinds
from novapay_assets.risk.tuning.binning import BinnedFeature, bin_features
from novapay_assets.risk.tuning.boosting import Estimate, estimate
from novapay_assets.risk.tuning.rule_search import RuleSearch
from novapay_assets.risk.tuning.rule_selection import Model, RuleSelection

MAX_SIGNALS = 30
POINTS_PER_DOUBLING = 10
_MAX_ROWS = 15_000
# A test must save this share of the log loss that boosting saved, and at least this many nats.
_TEST_PRICE_SHARE, _MIN_TEST_PRICE = 0.0003, 0.1
# At this many nats of evidence, the labels count as much as the estimate, which blurs sharp thresholds.
_AMPLE_EVIDENCE = 10_000
# A test that more than this share of the good rows meet is not a reason for an alert.
_COMMON = 0.2


class Learned(NamedTuple):
    signals: dict[str, Signal]
    # For each signal, the descriptions of the features in its condition.
    meanings: dict[str, list[str]]


class _Draft(NamedTuple):
    """A signal that has not been written as SQL yet."""

    points: int
    # For each feature that the signal tests, the bins in which it fires.
    chosen: dict[int, np.ndarray]

    def fires(self, features: Sequence[BinnedFeature]) -> np.ndarray:
        return np.logical_and.reduce([bins[features[at].bins] for at, bins in self.chosen.items()])


def _sample(importance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws about `count` rows in proportion to their importance, and returns them with their weights."""
    share = importance
    # A probability is capped at 1, and what the cap removes is shared among the other rows.
    for _ in range(3):
        share = np.minimum(share * (count / share.sum()), 1.0)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(share)) < share)
    return rows, 1 / share[rows]


def _select_rules(search: RuleSearch, found: Estimate, labels: np.ndarray, weight: np.ndarray) -> Model:
    """Selects the rules that best match a blend of the labels and the estimated probabilities."""
    trust = found.evidence / (found.evidence + _AMPLE_EVIDENCE)
    target = trust * labels + (1 - trust) * found.probabilities
    rows, factor = np.arange(len(labels)), np.ones(len(labels))
    if len(rows) > _MAX_ROWS:
        # Rows that are clearly good teach little, so a weighted sample represents them.
        rows, factor = _sample(weight * (np.sqrt(found.probabilities) + labels), _MAX_ROWS)
    price = max(_TEST_PRICE_SHARE * found.evidence, _MIN_TEST_PRICE)
    return RuleSelection(search, rows, target[rows], weight[rows] * factor, price).best(MAX_SIGNALS)


def _drafts(model: Model) -> list[_Draft]:
    """Converts each rule's log odds to points, and merges its tests of the same feature."""
    drafts = []
    for log_odds, rule in zip(model.weights[1:], model.rules, strict=True):
        chosen: dict[int, np.ndarray] = {}
        for test in rule:
            chosen[test.feature] = test.holds() & chosen.get(test.feature, True)
        drafts.append(_Draft(round(log_odds * POINTS_PER_DOUBLING / math.log(2)), chosen))
    return [draft for draft in drafts if draft.points]


def _centred(drafts: list[_Draft], features: Sequence[BinnedFeature], is_fraud: np.ndarray) -> list[_Draft]:
    """Replaces a single test that many good rows meet with its opposite, which subtracts the points instead.

    That lowers all scores equally. It stops when the median good row reaches zero, or before the median fraud
    would.
    """
    fired = [(draft, draft.fires(features)) for draft in drafts]
    scores = sum((draft.points * fires for draft, fires in fired), np.zeros(len(is_fraud)))
    good, fraud = np.median(scores[~is_fraud]), np.median(scores[is_fraud])
    shares = [(fires[~is_fraud].mean(), draft) for draft, fires in fired]
    centred = []
    for share, draft in sorted(shares, key=lambda each: -each[0]):
        if share > _COMMON and len(draft.chosen) == 1 and good > 0 and 0 < draft.points < fraud:
            good, fraud = good - draft.points, fraud - draft.points
            centred.append(_Draft(-draft.points, {at: ~bins for at, bins in draft.chosen.items()}))
        else:
            centred.append(draft)
    return centred


def learn(
    rows: pa.RecordBatch, is_fraud: np.ndarray, weight: np.ndarray, meanings: Mapping[str, str]
) -> Learned:
    """Returns any signals that separate these frauds from the good rows, most points first.

    `rows` are in order of time. They have `customer_id`, and a column for each expression that `meanings`
    describes. `weight` is how many transactions each row represents.
    """
    learned = Learned({}, {})
    if is_fraud.all() or not is_fraud.any():
        return learned
    customers = field_kinds.customers(rows["customer_id"])
    if not (features := bin_features(rows, is_fraud, meanings, customers)):
        return learned
    # A sampled fraud that represents several is still only one piece of evidence.
    labels, weight = is_fraud.astype(float), weight / weight[is_fraud].mean()
    if not (found := estimate(features, labels, weight, customers)):
        return learned
    drafts = _centred(_drafts(_select_rules(RuleSearch(features), found, labels, weight)), features, is_fraud)
    for points, chosen in sorted(drafts, key=lambda draft: -draft.points):
        tests, words = zip(*(features[at].condition(bins) for at, bins in chosen.items()), strict=True)
        # The name mentions at most two tests, since the condition shows the rest.
        stem = "_and_".join(words[:2])
        name = next(name for n in count(1) if (name := stem + f"_{n}" * (n > 1)) not in learned.signals)
        learned.signals[name] = Signal(when=" and ".join(tests), points=points)
        learned.meanings[name] = [features[at].meaning for at in chosen]
    return learned
