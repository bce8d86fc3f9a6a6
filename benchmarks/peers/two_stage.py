"""RecTools' two-stage model as its tutorial sets it up: `two_stage.py RELEASE WINDOW TREES OUT`.

Thirty popular and thirty cosine-KNN candidates go to a CatBoostRanker, which learns on the last
window. Cold users get that window's popular items.
"""

import sys
import warnings

import pandas as pd
from catboost import CatBoostRanker
from implicit.nearest_neighbours import CosineRecommender
from rectools import Columns
from rectools.model_selection import TimeRangeSplitter
from rectools.models import ImplicitItemKNNWrapperModel, PopularModel
from rectools.models.ranking import (
    CandidateGenerator,
    CandidateRankingModel,
    CatBoostReranker,
    PerUserNegativeSampler,
)
from rectools_data import read_release

warnings.simplefilter("ignore")
release, window, trees, out = sys.argv[1:]
dataset, hot, cold = read_release(release)
period = pd.Timedelta(window).to_pytimedelta()

sources = (PopularModel(period=period), ImplicitItemKNNWrapperModel(CosineRecommender()))
model = CandidateRankingModel(
    [
        CandidateGenerator(
            source,
            30,
            keep_ranks=True,
            keep_scores=True,
            scores_fillna_value=0,
            ranks_fillna_value=31,
        )
        for source in sources
    ],
    TimeRangeSplitter(window, n_splits=1),
    CatBoostReranker(
        CatBoostRanker(int(trees), verbose=False, random_state=0, allow_writing_files=False)
    ),
    PerUserNegativeSampler(n_negatives=3, random_state=0),
)
model.fit(dataset)
lists = [
    model.recommend(hot, dataset, k=10, filter_viewed=True),
    PopularModel(period=period).fit(dataset).recommend(cold, dataset, k=10, filter_viewed=True),
]
pd.concat(lists)[[*Columns.UserItem, Columns.Rank]].to_csv(out, index=False)
