"""RecTools' novelty, diversity and popularity bias as JSON, under our names.

beyond_accuracy.py LONG_TABLE K EVENTS
"""

import json
import sys

import pandas as pd
from rectools import metrics
from sklearn.metrics.pairwise import cosine_distances


class CosineDistance(metrics.PairwiseDistanceCalculator):
    """RecTools leaves the distance to its user. Ours is between the items' sets of users."""

    def __init__(self, events):
        self.vectors = pd.crosstab(events["item_id"], events["user_id"]).clip(upper=1)

    def _get_distances_for_item_pairs(self, items_0, items_1):
        items = pd.Index([*items_0, *items_1]).unique()
        distances = cosine_distances(self.vectors.reindex(items, fill_value=0).astype(float))
        return distances[items.get_indexer(items_0), items.get_indexer(items_1)]


rows, k, events = pd.read_csv(sys.argv[1]), int(sys.argv[2]), pd.read_csv(sys.argv[3])
answers = {
    f"novelty@{k}": metrics.MeanInvUserFreq(k).calc(rows, events),
    f"diversity@{k}": metrics.IntraListDiversity(k, CosineDistance(events)).calc(rows),
    f"popularity_bias@{k}": metrics.AvgRecPopularity(k).calc(rows, events),
}
print(json.dumps(answers))
