"""Softmax regression (a conditional logit model) over each row's candidate items."""

import numpy as np
from scipy import sparse

from kion_baselines.data.arrays import Floats, Pairs


def log_softmax(pairs: Pairs, scores: Floats) -> Floats:
    """The log of each pair's probability within its row."""
    totals = pairs.totals(np.exp(scores.astype(np.float64).clip(-600, 600)))
    return scores - np.log(totals[pairs.rows]).astype(np.float32)


def fit_softmax(
    pairs: Pairs, features: Floats, chosen: np.ndarray, prior: Floats, penalties: np.ndarray
) -> Floats:
    """Fit weights to how often each pair was `chosen`, with an L2 penalty towards `prior`.

    Newton's method with step halving takes a few passes, where gradient descent takes hundreds.
    """
    choices = pairs.totals(chosen).astype(np.float32)
    by_row = (np.arange(len(chosen)), pairs.starts)

    def loss_at(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(pairs, features @ weights)
        return penalties @ (weights - prior) ** 2 / 2 - chosen @ logs, np.exp(logs)

    weights = prior.copy()
    loss, probabilities = loss_at(weights)
    for _ in range(20):
        expected = probabilities * choices[pairs.rows]
        gradient = (expected - chosen).astype(np.float32) @ features + penalties * (weights - prior)
        weighted = features * np.sqrt(expected)[:, None]
        means = sparse.csr_array((probabilities, *by_row)) @ features * np.sqrt(choices)[:, None]
        hessian = weighted.T @ weighted - means.T @ means + np.diag(penalties)
        step = np.linalg.solve(hessian, gradient).astype(np.float32)
        if gradient @ step < 1e-3 * loss:
            break
        trial = loss_at(weights - step)
        while trial[0] > loss - 0.2 * gradient @ step and abs(step).max() > 1e-6:
            step /= 2
            trial = loss_at(weights - step)
        weights -= step
        loss, probabilities = trial
    return weights
