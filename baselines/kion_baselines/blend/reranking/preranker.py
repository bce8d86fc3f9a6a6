"""The pre-ranker: softmax regression over each user's candidates, on standardised features.

It is cheap, so the boosted trees only have to score its shortlist. The trees also start from its
scores, so that they do not have to learn popularity from a few label windows.
"""

import numpy as np

from kion_baselines.blend.training_data import TrainingData
from kion_baselines.data.arrays import Floats, Mask, Pairs
from kion_baselines.popularity.softmax import fit_softmax, log_softmax

_L2_PENALTY = 100.0
_ITEM_L2_PENALTY = 1000.0
_SCALER_SAMPLE = 20_000


class LinearPreranker:
    def __init__(
        self, data: TrainingData, is_score: Mask, is_item_feature: Mask, windows: int
    ) -> None:
        """Fit the weights. With little data, they stay near the mean of the sources' scores."""
        sample = data.features[:, :: max(1, data.features.shape[1] // _SCALER_SAMPLE)]
        self.scalers = [_LogScaler(values) for values in sample]
        rows = zip(self.scalers, data.features, strict=True)
        features = np.ascontiguousarray(np.array([scale(values) for scale, values in rows]).T)
        # Built-in sources score in shares or their logs, so this prior is their geometric mean.
        deviations = np.array([1 / scale.slope if scale.slope else 0 for scale in self.scalers])
        prior = (is_score * np.minimum(deviations, 2) / is_score.sum()).astype(np.float32)
        # Learning which items will trend takes more windows; more users do not help.
        penalties = _L2_PENALTY + is_item_feature * _ITEM_L2_PENALTY / windows
        pairs, labels = data.pairs, data.labels
        chosen = labels * data.weights("rank") / pairs.totals(labels)[pairs.rows]
        self.weights = fit_softmax(pairs, features, chosen, prior, penalties)

    def predict(self, pairs: Pairs, features: Floats) -> Floats:
        """The log-probability that each candidate is its user's next item."""
        scores = np.zeros(features.shape[1], np.float32)
        for scale, weight, feature in zip(self.scalers, self.weights, features, strict=True):
            if abs(weight) > 1e-4:  # A feature of the user alone has no weight in a softmax.
                scaled = scale(feature)
                scaled *= weight
                scores += scaled
        return log_softmax(pairs, scores)


class _LogScaler:
    """Standardises a feature, after a log if it is never negative. Missing values become 0."""

    def __init__(self, sample: Floats) -> None:
        sample = sample[np.isfinite(sample)]
        positive = sample[sample > 0]
        takes_log = len(positive) and sample.min() >= 0
        self.shift = float(np.quantile(positive, 0.1)) if takes_log else 0.0
        logs = self._log(sample) if len(sample) else np.zeros(1)
        self.mean, deviation = float(logs.mean()), float(logs.std())
        self.slope = 1 / deviation if deviation > 1e-6 * abs(self.mean) + 1e-20 else 0.0

    def _log(self, values: Floats) -> Floats:
        return np.log(np.maximum(values, 0) + self.shift) if self.shift else values.copy()

    def __call__(self, values: Floats) -> Floats:
        scaled = self._log(values)
        np.putmask(scaled, ~np.isfinite(scaled), self.mean)
        scaled -= self.mean
        scaled *= self.slope
        return scaled.clip(-4, 8, out=scaled)
