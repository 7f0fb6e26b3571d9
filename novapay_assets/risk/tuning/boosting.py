"""Estimates each row's probability of fraud with scikit-learn's gradient boosting: a fit's first stage.

Five models are trained, each without a fifth of the customers. Each stops when it no longer improves on the
customers that it has not seen, so the data decides how much there is to learn. Only `novapay policy fit`
imports this module, which keeps scikit-learn out of every pass.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from novapay_assets.risk.tuning.binning import BinnedFeature, Category
from novapay_assets.risk.tuning.log_loss import base_log_odds, loss, probability

_FOLDS = 5
# In nats. Noise alone seldom saves this much log loss on unseen rows.
_MIN_EVIDENCE = 10.0


class Estimate(NamedTuple):
    probabilities: np.ndarray
    # The log loss that the models save on unseen customers, in nats.
    evidence: float


def estimate(
    features: Sequence[BinnedFeature], labels: np.ndarray, weight: np.ndarray, customers: np.ndarray
) -> Estimate | None:
    """Returns the models' mean estimate, or None if nothing that they learn carries over to other customers.

    `labels` are 1 for fraud and 0 for good. The same input always gives the same result.
    """
    # A customer's frauds resemble one another, so they all go into the same fold.
    fold = np.random.default_rng(0).permutation(customers.max() + 1)[customers] % _FOLDS
    # OpenMP threads spin while they wait, which makes training many times slower on a busy machine.
    with threadpool_limits(1, "openmp"):
        log_odds = np.array([_train(features, labels, weight, fold == each) for each in range(_FOLDS)])

    baseline = np.full(len(labels), base_log_odds(labels, weight))
    out_of_fold = log_odds[fold, np.arange(len(labels))]
    evidence = loss(baseline, labels, weight) - loss(out_of_fold, labels, weight)
    return Estimate(probability(log_odds.mean(axis=0)), evidence) if evidence > _MIN_EVIDENCE else None


def _train(
    features: Sequence[BinnedFeature], labels: np.ndarray, weight: np.ndarray, held_out: np.ndarray
) -> np.ndarray:
    """Trains one model on the rows that are not held out, and returns its log odds for every row."""
    seen = ~held_out
    if not held_out.any() or len(np.unique(labels[seen])) < 2:
        # There is nothing to validate on or to learn from, as when one customer has all the frauds.
        return np.full(len(labels), base_log_odds(labels, weight))
    # The model sees the same bins as the rules, so it learns no threshold that a rule could not state.
    bins = np.column_stack([each.bins for each in features])
    model = HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_iter=500,
        # A rule tests at most three features.
        max_depth=3,
        min_samples_leaf=5,
        max_features=0.6,
        # Fraud is rare, so without a strong penalty a small leaf takes far too large a step.
        l2_regularization=10.0,
        categorical_features=[isinstance(each, Category) for each in features],
        early_stopping=True,
        n_iter_no_change=20,
        tol=1e-6,
        random_state=0,
    )
    model.fit(
        bins[seen],
        labels[seen],
        weight[seen],
        X_val=bins[held_out],
        y_val=labels[held_out],
        sample_weight_val=weight[held_out],
    )
    # Early stopping keeps the last trees, which did not help. The first score is from before any tree.
    best_stage = model.validation_score_[1:].argmax()
    return next(islice(model.staged_decision_function(bins), best_stage, None))
