"""Holding the rankers to the forecast of how popular each item will be.

A few label windows hold many users but few hits, so rankers learn well who likes what, and badly
which hit comes next. The forecast has learnt that from many more cut-offs.
"""

import numpy as np

from kion_baselines.data.arrays import Floats, Pairs
from kion_baselines.popularity.softmax import log_softmax

_SMOOTHING = 3  # In users' choices: an item that few would choose is left as it is.


def balancing_offsets(pairs: Pairs, scores: Floats, forecast: Floats) -> Floats:
    """What to add to each item's scores so that these users choose it as often as forecast.

    It shrinks with the share of the users who have the item as a candidate: what was proposed to
    few of them is a matter of taste.
    """
    size = len(forecast)
    chosen, due = (
        np.bincount(pairs.items, np.exp(log_softmax(pairs, each)), size)
        for each in (scores, np.log(forecast[pairs.items]))
    )
    reach = np.bincount(pairs.items, minlength=size) / len(pairs.lengths)
    scale = (chosen @ reach) / (due @ reach + 1e-30)
    return (reach * np.log((due * scale + _SMOOTHING) / (chosen + _SMOOTHING))).astype(np.float32)
