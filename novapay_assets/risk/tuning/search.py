"""A greedy search for the few signals that best tell fraud, by log loss.

A signal is one question or a pair. Every pair is rated at once from histograms, by how far the frauds that it
covers are from what the signals so far expect. The best few are tried in a logistic regression, and the best
of those stays. Then each signal in turn gives up its place, if a better one can take it.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from novapay_assets.risk.tuning.questions import Subject

_TRIED = 40
_ROUNDS_OF_EXCHANGE = 3
# In nats. Among some 100,000 candidates, chance alone gains about the logarithm of their number.
_WORTH_A_SIGNAL = 12.0
_WORTH_A_SECOND_QUESTION = 4.0
_WORTH_AN_EXCHANGE = 1.0
# Keeps a signal that was never wrong from taking endless points.
_RIDGE = 0.1

# (subject, question), once or twice.
Rule = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Model:
    rules: tuple[Rule, ...]
    # Log odds: the base, then each rule's.
    weights: np.ndarray
    loss: float


def _surprise(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return seen * np.log((seen + 1e-9) / (np.maximum(expected, 0) + 1e-3))


class Search:
    def __init__(self, subjects: list[Subject], is_fraud: np.ndarray, weight: np.ndarray) -> None:
        """`weight` is how many transactions each row stands for."""
        self._subjects = subjects
        self._weight, self._fraud = weight, weight * is_fraud
        self._answers = [subject.answers.astype(float) for subject in subjects]
        self._pairs = list(combinations_with_replacement(range(len(subjects)), 2))
        self._covered = [[self._sums(pair, each) for each in (self._fraud, weight)] for pair in self._pairs]

    def _sums(self, pair: tuple[int, int], values: np.ndarray) -> np.ndarray:
        """Over the rows that each pair of questions on two subjects covers."""
        left, right = (self._answers[at] for at in pair)
        cells = self._subjects[pair[0]].bins * right.shape[1] + self._subjects[pair[1]].bins
        grid = np.bincount(cells, values, left.shape[1] * right.shape[1]).reshape(left.shape[1], -1)
        return np.einsum("qb,rb->qr", np.einsum("qa,ab->qb", left, grid), right)

    def fires(self, rule: Rule) -> np.ndarray:
        return np.logical_and.reduce(
            [self._subjects[at].answers[q][self._subjects[at].bins] for at, q in rule]
        )

    def _patterns(self, rules: tuple[Rule, ...]) -> np.ndarray:
        """For each row, the rules that fire, as bits."""
        return sum(
            (self.fires(rule) * (1 << at) for at, rule in enumerate(rules)), np.zeros(len(self._weight), int)
        )

    def _regress(self, rules: tuple[Rule, ...], patterns: np.ndarray) -> Model:
        # Rows with one pattern are alike, and there are few patterns.
        rows, frauds = np.bincount(patterns, self._weight), np.bincount(patterns, self._fraud)
        met = np.flatnonzero(rows)
        rows, frauds = rows[met], frauds[met]
        design = ((2 * met + 1)[:, None] >> np.arange(len(rules) + 1) & 1).astype(float)
        ridge = np.array([1e-9, *[_RIDGE] * len(rules)])

        def loss(weights: np.ndarray) -> float:
            odds = design @ weights
            return rows @ np.logaddexp(0, odds) - frauds @ odds + ridge @ weights**2 / 2

        weights = np.array([np.log(frauds.sum() / (rows - frauds).sum()), *[0.0] * len(rules)])
        for _ in range(100):
            chance = 1 / (1 + np.exp(-design @ weights))
            slope = design.T @ (rows * chance - frauds) + ridge * weights
            step = np.linalg.solve(design.T * (rows * chance * (1 - chance)) @ design + np.diag(ridge), slope)
            if slope @ step < 1e-6:
                break
            step /= max(1, np.abs(step).max() / 4)
            while loss(weights - step) > loss(weights):
                step /= 2
            weights -= step
        second_questions = sum(len(rule) - 1 for rule in rules)
        return Model(rules, weights, loss(weights) + _WORTH_A_SECOND_QUESTION * second_questions)

    def _fitted(self, rules: tuple[Rule, ...]) -> Model:
        return self._regress(rules, self._patterns(rules))

    def _promising(self, model: Model) -> list[Rule]:
        odds = model.weights[0] + sum(
            w * self.fires(r) for w, r in zip(model.weights[1:], model.rules, strict=True)
        )
        expected = self._weight / (1 + np.exp(-odds))
        singles, pairs = [], []
        for (left, right), (frauds, rows) in zip(self._pairs, self._covered, strict=True):
            due = self._sums((left, right), expected)
            gain = _surprise(frauds, due) + _surprise(np.maximum(rows - frauds, 0), rows - due)
            first, second = map(int, np.unravel_index(gain.argmax(), gain.shape))
            pairs.append((gain.max(), tuple(sorted({(left, first), (right, second)}))))
            if left == right:
                singles.append((gain.diagonal().max(), ((left, int(gain.diagonal().argmax())),)))
        return [rule for _, rule in (*sorted(singles)[-_TRIED // 4 :], *sorted(pairs)[-_TRIED:])]

    def _with_one_more(self, model: Model) -> Model:
        patterns, bit = self._patterns(model.rules), 1 << len(model.rules)

        def with_rule(rule: Rule) -> Model:
            return self._regress((*model.rules, rule), patterns + bit * self.fires(rule))

        best = min(map(with_rule, self._promising(model)), key=lambda each: each.loss)
        # The histograms hold the other signals' points still, so they can just miss the best threshold.
        while (
            near := min(map(with_rule, self._near(best.rules[-1])), key=lambda each: each.loss)
        ).loss < best.loss:
            best = near
        return best

    def _near(self, rule: Rule) -> list[Rule]:
        return [
            *((part,) for part in rule),
            *(
                (*rule[:at], (subject, other), *rule[at + 1 :])
                for at, (subject, question) in enumerate(rule)
                for other in range(max(question - 2, 0), min(question + 3, len(self._answers[subject])))
            ),
        ]

    def _grown(self, model: Model, most: int) -> Model:
        while (
            len(model.rules) < most
            and (more := self._with_one_more(model)).loss < model.loss - _WORTH_A_SIGNAL
        ):
            model = more
        return model

    def best(self, most: int) -> Model:
        """A model of at most so many rules."""
        model = self._grown(self._fitted(()), most if self._subjects else 0)
        for _ in range(_ROUNDS_OF_EXCHANGE):
            before = model
            for rule in before.rules:
                without = self._fitted(tuple(each for each in model.rules if each != rule))
                other = self._with_one_more(without)
                if min(other.loss, model.loss) > without.loss - _WORTH_A_SIGNAL:
                    model = without
                elif other.loss < model.loss - _WORTH_AN_EXCHANGE:
                    model = other
            if model is before:
                break
            model = self._grown(model, most)
        return model
