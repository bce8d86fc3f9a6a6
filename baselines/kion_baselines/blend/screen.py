"""A linear first look at the candidates: a softmax over each user's, on log-scaled features.

It is cheap, so that trees need only see its shortlist. It is also smooth, so that trees which
start from its scores do not have to learn popularity afresh from a handful of windows.
"""

import numpy as np

from kion_baselines.blend.rankers import Examples
from kion_baselines.data.arrays import Floats, Mask, Pairs
from kion_baselines.popularity.softmax import fit_softmax, log_softmax

_PENALTY = 100.0
_ITEM_PENALTY = 1000.0
_SAMPLE = 20_000


class Screen:
    def __init__(self, examples: Examples, is_score: Mask, is_of_item: Mask, windows: int) -> None:
        """With little to learn from, the weights stay near the mean of the sources' scores."""
        sample = examples.values[:, :: max(1, examples.values.shape[1] // _SAMPLE)]
        self.scales = [_Scale(values) for values in sample]
        features = np.array(
            [scale(values) for scale, values in zip(self.scales, examples.values, strict=True)]
        )
        # Built-in sources score in shares or their logs, so this prior is their geometric mean.
        deviations = np.array([1 / scale.slope if scale.slope else 0 for scale in self.scales])
        prior = (is_score * np.minimum(deviations, 2) / is_score.sum()).astype(np.float32)
        # Only more windows, not more users, tell which sort of item will rise.
        penalties = _PENALTY + is_of_item * _ITEM_PENALTY / windows
        pairs, hits = examples.pairs, examples.hits
        chosen = hits * examples.weights("rank") / pairs.totals(hits)[pairs.rows]
        self.weights = fit_softmax(
            pairs, np.ascontiguousarray(features.T), chosen, prior, penalties
        )

    def predict(self, pairs: Pairs, values: Floats) -> Floats:
        """The log of each candidate's chance of being the user's next item."""
        scores = np.zeros(values.shape[1], np.float32)
        for scale, weight, feature in zip(self.scales, self.weights, values, strict=True):
            if abs(weight) > 1e-4:  # What is the same for all of a user's candidates gets none.
                scaled = scale(feature)
                scaled *= weight
                scores += scaled
        return log_softmax(pairs, scores)


class _Scale:
    """Takes the log of a feature that is never negative, and standardises it. Missing is 0."""

    def __init__(self, sample: Floats) -> None:
        sample = sample[np.isfinite(sample)]
        positive = sample[sample > 0]
        self.floor = (
            float(np.quantile(positive, 0.1)) if len(positive) and sample.min() >= 0 else 0.0
        )
        logs = self._log(sample) if len(sample) else np.zeros(1)
        self.mean, deviation = float(logs.mean()), float(logs.std())
        self.slope = 1 / deviation if deviation > 1e-6 * abs(self.mean) + 1e-20 else 0.0

    def _log(self, values: Floats) -> Floats:
        return np.log(np.maximum(values, 0) + self.floor) if self.floor else values.copy()

    def __call__(self, values: Floats) -> Floats:
        scaled = self._log(values)
        np.putmask(scaled, ~np.isfinite(scaled), self.mean)
        scaled -= self.mean
        scaled *= self.slope
        return scaled.clip(-4, 8, out=scaled)
