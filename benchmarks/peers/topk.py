"""Seconds that RecTools takes for the top ten: `topk.py RELEASE WINDOW FACTORS NEIGHBOURS`."""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import TFIDFRecommender
from rectools.models import ImplicitALSWrapperModel, ImplicitItemKNNWrapperModel, PopularModel
from rectools_data import read_release

warnings.simplefilter("ignore")
release, window, factors, neighbours = sys.argv[1:]
dataset, hot, cold = read_release(release)
models = {
    "popular": PopularModel(period=pd.Timedelta(window).to_pytimedelta()),
    "itemknn": ImplicitItemKNNWrapperModel(TFIDFRecommender(K=int(neighbours))),
    "als": ImplicitALSWrapperModel(AlternatingLeastSquares(int(factors), iterations=2)),
}
seconds = {}
for name, model in models.items():
    model.fit(dataset)
    # Only its popular model takes cold users, so the others are let off them.
    users = np.concatenate([hot, cold]) if name == "popular" else hot
    started = time.perf_counter()
    model.recommend(users, dataset, k=10, filter_viewed=True)
    seconds[name] = time.perf_counter() - started
print(json.dumps(seconds))
