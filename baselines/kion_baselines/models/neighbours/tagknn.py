"""Content-based filtering by the items' tags: genres, brands, actors and other shared values.

T is the item × tag matrix, weighted by inverse document frequency (IDF), with rows of unit length.
T Tᵀ is then the cosine similarity of items, and the scores of user u are X[u] · T Tᵀ.

Our defaults deviate in these ways, which `textbook` switches off:
- A user is scored by their last events, the latest counting most.
- Scores are multiplied by a power of the item's popularity, since many items have the same tags.
"""

import numpy as np
from pydantic import Field

from kion_baselines.data.arrays import Codes, scaled
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.neighbours.shared import ProfileConfig, user_profiles
from kion_baselines.ranking.scores import Scores, SparseScores


class TagKNN(Model):
    """Content-based filtering: recommends items whose tags are like those of the user's items."""

    class Config(ProfileConfig):
        as_published = ProfileConfig.as_published | {"beta": 0}

        beta: float = Field(default=0.1, ge=0)
        """Scores are multiplied by this power of the item's forecast popularity."""

    config: Config

    def fit(self, history: History) -> None:
        self.tags = history.item_attributes.tf_idf
        popularity = (history.trend / np.mean(history.trend)) ** self.config.beta
        self.items_by_tag = scaled(self.tags.T.tocsr(), columns=popularity)

    def score(self, history: History, users: Codes) -> Scores:
        user_tags = user_profiles(history, users, self.config) @ self.tags
        return SparseScores(user_tags, self.items_by_tag)

    def similar_items(self, history: History, items: Codes) -> Scores:
        return SparseScores(self.tags[items], self.tags.T.tocsr())
