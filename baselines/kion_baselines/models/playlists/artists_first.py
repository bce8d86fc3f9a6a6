"""Any model, run on artists instead of tracks: there are fewer of them, with more events each.

It follows no single paper. With r the artist's rank from 0, and p the popularity forecast, track i
scores (halfway / (halfway + r) + own × [the user has the artist]) × p(i) / √p(the artist's best).
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import ConfigDict, Field

from kion_baselines.data.arrays import Codes, Pairs, scaled
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.playlists.similarity import artist_codes, has_artists, membership
from kion_baselines.models.registry import create
from kion_baselines.parameters import ModelConfig
from kion_baselines.ranking.scores import Scores, SparseScores
from kion_kit.errors import KionError
from kion_kit.ids import ITEM


class ArtistsFirst(Model):
    """Ranks artists with another model, and then each one's tracks by popularity. Any parameter
    that is not listed here goes to that model."""

    class Config(ModelConfig):
        model_config = ConfigDict(extra="allow")

        base: str = "itemknn"
        """The model or recipe that ranks artists."""
        artists: int = Field(default=300, ge=1)
        """The number of artists that are ranked for each user."""
        halfway: float = Field(default=30, gt=0)
        """The rank at which an artist counts half as much as the first."""
        own: float = Field(default=1, ge=0)
        """The bonus for an artist in the user's history. The first rank has a weight of 1."""

    config: Config

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        # A playlist comes back to an artist, even if never to a track.
        passed_on = {"seed": self.config.seed, "repeats": True, **(self.config.model_extra or {})}
        self.model = create(self.config.base, textbook=self.config.textbook, **passed_on)
        self._by_artist: History | None = None

    def with_parameters(self, **parameters: Any) -> Self:
        return type(self)(**self.config.model_dump(exclude_unset=True) | parameters)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_by_artist": None}

    def fit(self, history: History) -> None:
        if not has_artists(history):
            raise KionError("artists-first needs an item table with an `artist` column.")
        self._by_artist = by_artist = _history_of_artists(history)
        self.model.fit(by_artist)
        artists = by_artist.item_ids.exact_codes(pl.Series(artist_codes(history), dtype=pl.Int64))
        tracks = membership(artists, by_artist.n_items).T.tocsr()
        best = scaled(tracks, columns=history.trend).max(axis=1).toarray()
        self.tracks = scaled(tracks, rows=best**-0.5, columns=history.trend)

    def score(self, history: History, users: Codes) -> Scores:
        config = self.config
        by_artist = self._by_artist = self._by_artist or _history_of_artists(history)
        count = min(config.artists, by_artist.n_items)
        ranked = self.model.score(by_artist, users).top(count, Pairs.none(len(users)))[0]
        # Ranks, unlike scores, mean the same for every model.
        weights = config.halfway / (config.halfway + np.nonzero(ranked >= 0)[1])
        listed = SparseScores.listed(Pairs.from_matrix(ranked), weights, by_artist.trend).table
        own = by_artist.profile(users, last=None)
        own.sum_duplicates()
        return SparseScores(listed + config.own * own.sign(), self.tracks)


def _history_of_artists(history: History) -> History:
    """The same users and events, with each track replaced by its artist."""
    release, artists = history.release, artist_codes(history).astype(np.int64)
    codes, best_tracks = np.unique(artists, return_index=True)
    items = history.item_attributes.table[best_tracks].with_columns(pl.Series(ITEM, codes))
    events = release.interactions.with_columns(pl.Series(ITEM, artists[history.items]))
    return History(replace(release, interactions=events, items=items), history.user_ids.ids)
