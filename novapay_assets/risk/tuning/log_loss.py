"""The arithmetic of log odds and log loss, which both stages of a fit use.

A `target` is 1 for fraud, 0 for good, or a probability in between.
"""

import numpy as np


def probability(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2


def base_log_odds(target: np.ndarray, weight: np.ndarray) -> float:
    """Returns the log odds of fraud over all rows."""
    return np.log((weight @ target) / (weight @ (1 - target)))


def loss(log_odds: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
    """Returns the weighted log loss, in nats."""
    return weight @ (np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds))) - target * log_odds)


def gradient_and_hessian(
    log_odds: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's gradient and Hessian: observed minus expected fraud, and the variance of that."""
    expected = probability(log_odds)
    return weight * (target - expected), weight * expected * (1 - expected)


def gain(gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Estimates the log loss saved by correcting rows whose gradients and Hessians have these sums.

    It assumes a step of log(1 + |gradient| / Hessian), because Newton's step overshoots where fraud is rare.
    """
    size = np.abs(gradient)
    return (hessian + size) * np.log1p(size / hessian) - size
