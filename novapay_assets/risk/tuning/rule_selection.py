"""Chooses the few rules that best match each row's probability of fraud: a fit's second stage.

Rules are added one at a time, and all weights are refitted each time. Then each rule in turn may change a
test or be removed. A few spare rules are added at first, so that the weakest can be dropped.

This is written by hand because a policy has room for few rules. Taking them from scikit-learn's trees and
choosing among them with a lasso is simpler, but finds clearly less of the fraud.
"""

from typing import NamedTuple

import numpy as np

from novapay_assets.risk.tuning.log_loss import base_log_odds, gain, gradient_and_hessian, loss
from novapay_assets.risk.tuning.rule_search import Errors, Rule, RuleSearch, length

_ROUNDS, _SPARE_RULES, _CHANGES = 2, 5, 4
# How many single tests are candidates, and how many of the best are grown into longer rules.
_FIRST_TESTS, _GROWN = 12, 3
_TRIED, _REMEMBERED = 3, 60
# Keeps the equations solvable when rules overlap. A larger penalty would reward stating one rule twice.
_RIDGE = 1e-3
_NEGLIGIBLE = 0.05


class Model(NamedTuple):
    rules: tuple[Rule, ...]
    # Both arrays have the intercept first and then each rule: the rows on which it fires, and its log odds.
    fired: np.ndarray
    weights: np.ndarray
    # The log loss plus the price of the rules.
    cost: float


def _cheapest(*models: Model) -> Model:
    return min(models, key=lambda model: model.cost)


def _curvature(fired: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    scaled = fired * np.sqrt(hessian)
    return scaled @ scaled.T + _RIDGE * np.eye(len(fired))


class RuleSelection:
    def __init__(
        self, search: RuleSearch, rows: np.ndarray, target: np.ndarray, weight: np.ndarray, price: float
    ) -> None:
        """Takes a `target` and a `weight` for each of `rows`. A rule and each test cost `price` nats."""
        self._search, self._rows, self._target, self._weight, self._price = (
            search,
            rows,
            target,
            weight,
            price,
        )
        self._runners_up: list[Rule] = []

    def _fitted(self, rules: tuple[Rule, ...], fired: np.ndarray, weights: np.ndarray) -> Model:
        """Fits a logistic regression on the rules by Newton's method, starting from these weights."""

        def cost(weights: np.ndarray) -> float:
            return loss(weights @ fired, self._target, self._weight) + _RIDGE * (weights @ weights) / 2

        now = cost(weights)
        for _ in range(50):
            gradient, hessian = gradient_and_hessian(weights @ fired, self._target, self._weight)
            slope = fired @ gradient - _RIDGE * weights
            move = np.linalg.solve(_curvature(fired, hessian), slope)
            is_last = slope @ move < _NEGLIGIBLE
            move /= max(1, np.abs(move).max() / 3)
            while (then := cost(weights + move)) > now + 1e-6:
                move /= 2
            weights, now = weights + move, then
            if is_last:
                break
        return Model(rules, fired, weights, now + self._price * sum(1 + length(rule) for rule in rules))

    def _errors(self, model: Model) -> Errors:
        gradient, hessian = gradient_and_hessian(model.weights @ model.fired, self._target, self._weight)
        return Errors(self._rows, gradient, hessian, self._price)

    def _without(self, model: Model, at: int) -> Model:
        rules = model.rules[:at] + model.rules[at + 1 :]
        return self._fitted(rules, np.delete(model.fired, at + 1, 0), np.delete(model.weights, at + 1))

    def _with(self, model: Model, rule: Rule) -> Model:
        fired = np.vstack([model.fired, self._search.fires(rule, self._rows)])
        return self._fitted((*model.rules, rule), fired, np.append(model.weights, 0))

    def _ranked(self, model: Model, errors: Errors, candidates: list[Rule]) -> list[Rule]:
        """Ranks the candidates by their gain after refitting the other weights, which the search ignores."""
        rules = [rule for rule in dict.fromkeys(candidates) if rule]
        fired = np.array([self._search.fires(rule, self._rows) for rule in rules], float)
        fired = fired.reshape(-1, len(self._rows))
        shared = fired @ (model.fired * errors.hessian).T
        explained = (shared * np.linalg.solve(_curvature(model.fired, errors.hessian), shared.T).T).sum(
            axis=1
        )
        gradient, hessian = fired @ errors.gradient, fired @ errors.hessian - explained + _RIDGE
        net_gain = gain(gradient, hessian) - self._price * np.array([length(rule) for rule in rules])
        return [rules[at] for at in np.argsort(-net_gain, kind="stable") if gradient[at] > 0]

    def _improved(self, others: Model, model: Model) -> Model:
        """Improves the last rule of `model` by dropping, adding or changing tests, or removes that rule.

        `others` is the model without its last rule.
        """
        errors = self._errors(others)
        for _ in range(_CHANGES):
            rule = model.rules[-1]
            shorter = [rule[:at] + rule[at + 1 :] for at in range(len(rule))]
            changed = [new for each in (*shorter, rule) for _, new in self._search.narrowed(each, errors, 2)]
            ranked = self._ranked(
                others, errors, [each for each in shorter + changed if set(each) != set(rule)]
            )
            best = _cheapest(model, *(self._with(others, each) for each in ranked[: _TRIED - 1]))
            if best.cost > model.cost - _NEGLIGIBLE * self._price:
                break
            model = best
        return _cheapest(others, model)

    def _with_one_more(self, model: Model) -> Model:
        """Returns the model with the best new rule, or the same object if no rule earns its price."""
        errors = self._errors(model)
        firsts = self._search.narrowed((), errors, _FIRST_TESTS)
        candidates = [
            *(rule for _, rule in firsts),
            *(rule for first in firsts[:_GROWN] for rule in self._search.grown(*first, errors)),
            *(rule[:at] + rule[at + 1 :] for rule in model.rules for at in range(len(rule))),
            *self._runners_up,
        ]
        self._runners_up = self._ranked(model, errors, candidates)[:_REMEMBERED]
        tried = [self._with(model, rule) for rule in self._runners_up[:_TRIED]]
        return self._improved(model, _cheapest(*tried)) if tried else model

    def _grown(self, model: Model, most: int) -> Model:
        while len(model.rules) < most and (more := self._with_one_more(model)) is not model:
            model = more
        return model

    def _pruned(self, model: Model, most: int) -> Model:
        """Removes the weakest rules until `most` are left."""
        while len(model.rules) > most:
            variances = np.linalg.inv(_curvature(model.fired, self._errors(model).hessian)).diagonal()
            weakest = np.argsort((model.weights**2 / variances)[1:], kind="stable")[:_TRIED]
            model = _cheapest(*(self._without(model, at) for at in weakest))
        return model

    def best(self, most: int) -> Model:
        """Returns the best model found that has at most `most` rules."""
        base = np.array([base_log_odds(self._target, self._weight)])
        model = self._fitted((), np.ones((1, len(self._rows))), base)
        for _ in range(_ROUNDS):
            model = self._grown(model, most + _SPARE_RULES)
            for _ in model.rules:
                first_last = np.r_[0, 2 : len(model.weights), 1]
                rules = model.rules[1:] + model.rules[:1]
                rotated = Model(rules, model.fired[first_last], model.weights[first_last], model.cost)
                model = self._improved(self._without(model, 0), rotated)
            model = self._pruned(model, most)
        return self._grown(model, most)
