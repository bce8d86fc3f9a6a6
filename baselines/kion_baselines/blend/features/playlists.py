"""Features for continuing playlists: from their titles, their artists and tracks' positions."""

import numpy as np
import polars as pl

from kion_baselines.blend.features.group import Columns, FeatureGroup
from kion_baselines.data import text
from kion_baselines.data.arrays import Codes, Pairs, scaled
from kion_baselines.history import History
from kion_baselines.models.playlists.similarity import (
    Artists,
    Titles,
    artist_codes,
    has_artists,
    membership,
    tracks_of,
)
from kion_baselines.ranking.scores import FactorScores, SparseScores

_NEIGHBOURS = (5, 25)


class TitleMatch(FeatureGroup):
    """The similarity of a playlist's title to those of the playlists that hold the candidate."""

    def prepare(self, history: History) -> None:
        self.titles = titles = Titles(history, text.ENCODER)
        tracks = tracks_of(history)
        self.tracks = (titles.playlists.T @ tracks).tocsr()
        # A short playlist's title says more about each of its tracks.
        shares = scaled(tracks, rows=1 / np.maximum(tracks.sum(axis=1), 1))
        self.means = {}
        for name, table in (("plain", self.tracks), ("weighted", titles.playlists.T @ shares)):
            totals = np.maximum(table.sum(axis=0), 1e-30)
            self.means[name] = scaled(table.T.tocsr(), rows=1 / totals)

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        titles = self.titles
        if not titles.known.any():
            return
        untitled = np.where(titles.titled[users], 0, np.nan)[pairs.rows]
        items, places = np.unique(pairs.items, return_inverse=True)
        among_items = Pairs(pairs.starts, places.astype(np.int32))
        for name, means in self.means.items():
            cosines = FactorScores(titles.of(users), means[items] @ titles.known)
            yield f"title_similarity_{name}", cosines.at(among_items) + untitled
        for count in _NEIGHBOURS:
            counts = SparseScores(titles.nearest(users, count).sign(), self.tracks)
            yield f"count_in_{count}_similar_titles", counts.at(pairs) + untitled


class SharedArtists(FeatureGroup):
    """Whether a playlist has the candidate's artist, or shares artists with those that hold it."""

    def prepare(self, history: History) -> None:
        self.artists = Artists(history) if has_artists(history) else None
        self.codes = artist_codes(history)
        self.of_tracks = membership(self.codes, self.codes.max() + 1)
        self.tracks = tracks_of(history)
        self.by_artist = self.tracks @ self.of_tracks

    def item_features(self, history: History) -> Columns:
        if self.artists is not None:
            share = np.bincount(self.codes, history.trend)[self.codes]
            yield "artist_share", share
            yield "share_of_artist", history.trend / share

    def pair_features(self, history: History, users: Codes, pairs: Pairs) -> Columns:
        if self.artists is None:
            return
        artists = Pairs(pairs.starts, self.codes[pairs.items])
        profile = history.profile(users, last=None)
        yield "own_share_of_artist", SparseScores(profile, self.of_tracks).at(artists)
        for count in _NEIGHBOURS:
            nearest = self.artists.nearest(users, count)
            counts = SparseScores(nearest.sign(), self.tracks)
            yield f"count_in_{count}_sharing_artists", counts.at(pairs)
        weights = nearest.power(2)
        yield "track_by_shared_artists", SparseScores(weights, self.tracks).at(pairs)
        yield "artist_by_shared_artists", SparseScores(weights, self.by_artist).at(artists)


class Positions(FeatureGroup):
    """Statistics of the candidate's position in the playlists that hold it."""

    def item_features(self, history: History) -> Columns:
        if (positions := history.column("position")) is None:
            return
        position = pl.col("position").drop_nans()
        table = (
            pl.DataFrame({"item": history.items, "position": positions})
            .group_by("item")
            .agg(
                mean_position=position.mean(),
                least_position=position.min(),
                greatest_position=position.max(),
                distinct_positions=position.n_unique(),
            )
            .sort("item")
        )
        for column in table.drop("item"):
            yield column.name, column.to_numpy()
