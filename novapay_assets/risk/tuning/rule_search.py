"""Searches for rules. A rule is a few tests that together select the rows whose fraud a model underestimates.

`rule_selection.py` calls this to propose and to change the rules of a policy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from novapay_assets.risk.tuning.binning import BinnedFeature, Category
from novapay_assets.risk.tuning.log_loss import gain

# A rule may have more tests than features, because a range takes two tests of one feature.
_MAX_FEATURES, _MAX_TESTS = 3, 4
# How much one more text in a list, and "or is null", add to a test's length.
_PER_TEXT, _OR_NULL = 0.5, 0.25
# Added to a text's Hessian, so that a text with few rows does not rank first or last by chance.
_TEXT_RIDGE = 5.0
# Added to a rule's Hessian, so that a rule with few rows is not overrated.
_RIDGE = 2.0


class Test(NamedTuple):
    feature: int
    # For each bin, whether the test is true there. It is stored as bytes so that rules can be hashed.
    chosen: bytes
    # A plain test has length 1. A longer one is harder to read, and overfits more easily.
    length: float

    def holds(self) -> np.ndarray:
        return np.frombuffer(self.chosen, bool)


Rule = tuple[Test, ...]


def length(rule: Rule) -> float:
    return sum(test.length for test in rule)


class Errors(NamedTuple):
    """A model's errors on some rows, and the price that a new test must earn."""

    rows: np.ndarray
    # For each of those rows, as `gradient_and_hessian` returns them.
    gradient: np.ndarray
    hessian: np.ndarray
    # The log loss that a test must save, in nats.
    price: float


class RuleSearch:
    """Puts each feature's bins in an order. A test selects one end of it, with or without the nulls."""

    def __init__(self, features: Sequence[BinnedFeature]) -> None:
        self.features = features
        self._bins = np.array([each.bins for each in features], np.uint8)
        self._bins_by_row = self._bins.T.copy()
        self._width = max(each.size for each in features)
        self._categories = np.flatnonzero([isinstance(each, Category) for each in features])
        # Night spans midnight, so the hour has a second order, which starts at noon.
        hours = [at for at, each in enumerate(features) if each.sql == "local_hour"]
        self._feature_of = np.array([*range(len(features)), *hours])
        ranks = np.arange(1, self._width)
        self._orders = np.tile(ranks, (len(self._feature_of), 1))
        for size in (features[at].size for at in hours):
            self._orders[-1, : size - 1] = np.roll(ranks[: size - 1], size // 2)

        last = np.array([features[at].size - 1 for at in self._feature_of])[:, None]
        self._is_bin = ranks <= last
        plain = np.where(self._is_bin, 1.0, np.inf)
        plain[self._categories] += _PER_TEXT * (np.minimum(ranks, last - ranks) - 1).clip(0)[self._categories]
        has_nulls = (self._bins == 0).any(axis=1)[self._feature_of, None]
        or_null = np.where(has_nulls, plain + _OR_NULL, np.inf)
        # The lengths are indexed by side, order and cut. A test that is always or never true has infinite
        # length.
        beyond = np.where(ranks == last, np.inf, 0)
        self._lengths = np.array([plain, plain + beyond, or_null + beyond, or_null])

    def fires(self, rule: Rule, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.logical_and.reduce([test.holds().take(self._bins[test.feature][rows]) for test in rule])

    def _histograms(self, rule: Rule, errors: Errors) -> np.ndarray:
        """Sums the gradient and the Hessian in each bin of each order, over the rows where the rule fires."""
        inside = np.flatnonzero(self.fires(rule, errors.rows)) if rule else slice(None)
        count = len(self.features)
        cells = (self._bins_by_row[errors.rows[inside]] + np.arange(count) * self._width).ravel()
        sums = [
            np.bincount(cells, each[inside].repeat(count), count * self._width)
            for each in (errors.gradient, errors.hessian)
        ]
        return np.reshape(sums, (2, count, -1))[:, self._feature_of]

    def narrowed(self, rule: Rule, errors: Errors, most: int) -> list[tuple[float, Rule]]:
        """Returns up to `most` extensions of the rule by one test, each with its net gain, best first.

        Each extension is the best test on a different order of bins.
        """
        if len(rule) == _MAX_TESTS:
            return []
        sums, orders = self._histograms(rule, errors), self._orders.copy()
        risk = np.where(self._is_bin, sums[0, :, 1:] / (sums[1, :, 1:] + _TEXT_RIDGE), np.inf)
        orders[self._categories] = 1 + risk[self._categories].argsort(kind="stable")
        below = np.take_along_axis(sums, orders[None], 2).cumsum(axis=2)
        above, null = below[..., -1:] - below, sums[..., :1]
        gradient, hessian = np.stack([below, above, below + null, above + null], axis=1)
        net_gain = gain(gradient, hessian + _RIDGE) - errors.price * (self._lengths + length(rule))
        # Only a rule that adds points can be the reason for an alert.
        net_gain[gradient <= 0] = -np.inf
        is_allowed = np.ones(len(self.features), bool)
        if len(used := {test.feature for test in rule}) == _MAX_FEATURES:
            is_allowed = np.isin(np.arange(len(is_allowed)), list(used))
        best = np.where(is_allowed[self._feature_of], net_gain.max(axis=(0, 2)), -np.inf)

        found = []
        for at in np.argsort(-best, kind="stable")[: min(most, np.isfinite(best).sum())]:
            side, cut = divmod(int(net_gain[:, at].argmax()), self._width - 1)
            chosen = np.zeros(self._width, bool)
            chosen[orders[at, cut + 1 :] if side % 2 else orders[at, : cut + 1]] = True
            chosen[0] = side >= 2
            test = Test(int(self._feature_of[at]), chosen.tobytes(), self._lengths[side, at, cut])
            found.append((best[at], (*rule, test)))
        return found

    def grown(self, net_gain: float, rule: Rule, errors: Errors) -> list[Rule]:
        """Returns the rule and its greedy extensions, for as long as one more test raises the net gain."""
        for more, longer in self.narrowed(rule, errors, 1):
            if more > net_gain:
                return [rule, *self.grown(more, longer, errors)]
        return [rule]
