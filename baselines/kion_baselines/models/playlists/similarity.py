"""Which playlists are alike, by title or by artists. A playlist is a user, and a track an item."""

import numpy as np
import polars as pl
from scipy import sparse

from kion_baselines.data import text
from kion_baselines.data.arrays import Codes, Floats, Pairs, scaled
from kion_baselines.history import History
from kion_baselines.ranking.scores import FactorScores, SparseScores


def has_artists(history: History) -> bool:
    table = history.item_attributes.table
    return "artist" in table.columns and table["artist"].count() > 0


def artist_codes(history: History) -> Codes:
    """Each item's artist, from 0. An item whose artist is not known has one of its own."""
    names = history.item_attributes.table.get_column(
        "artist", default=pl.Series([None] * history.n_items, dtype=pl.String)
    )
    codes = names.rank("dense").fill_null(0).to_numpy().astype(np.int32) - 1
    unknown = codes < 0
    codes[unknown] = codes.max() + 1 + np.arange(unknown.sum())
    return codes


def membership(groups: np.ndarray, size: int) -> sparse.csr_array:
    """Members × groups, with a 1 at each one's group."""
    parts = (np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1))
    return sparse.csr_array(parts, shape=(len(groups), size))


def tracks_of(history: History) -> sparse.csr_array:
    """Hot playlists × tracks, with a 1 where the playlist has the track."""
    return history.matrix(history.hits).sign()


class Titles:
    """Playlists as sentence embeddings of their titles. Equal titles count as one neighbour."""

    def __init__(self, history: History, encoder: str) -> None:
        self.rows, vectors = text.distinct_vectors(history.user_attributes.table, "title", encoder)
        self.vectors = text.centred(vectors, self.rows[: history.n_hot])
        self.titled = np.count_nonzero(self.vectors, axis=1)[self.rows] > 0
        # Only a title that has tracks can be a neighbour.
        known, of_hot = np.unique(self.rows[: history.n_hot], return_inverse=True)
        self.known: Floats = self.vectors[known]
        self.playlists = scaled(membership(of_hot, len(known)), rows=self.titled[: history.n_hot])
        """Hot playlists × known titles."""

    def of(self, users: Codes) -> Floats:
        return self.vectors[self.rows[users]]

    def nearest(self, users: Codes, count: int) -> sparse.csr_array:
        """Users × known titles: the cosine similarity to the `count` nearest titles."""
        cosines = FactorScores(self.of(users), self.known)
        return cosines.strongest(count, Pairs.none(len(users)), len(self.known))


class Artists:
    """Playlists as unit TF-IDF vectors of their artists."""

    def __init__(self, history: History) -> None:
        codes = artist_codes(history)
        counts = (tracks_of(history) @ membership(codes, codes.max() + 1)).sqrt()
        playlists = np.bincount(counts.indices, minlength=counts.shape[1])
        vectors = scaled(counts, columns=np.log1p(history.n_hot / np.maximum(playlists, 1)))
        norms = np.sqrt((vectors * vectors).sum(axis=1))
        self.vectors = scaled(vectors, rows=1 / np.maximum(norms, 1e-30))
        self.by_artist = self.vectors.T.tocsr()
        self.vectors.resize(history.n_users, counts.shape[1])

    def nearest(self, users: Codes, count: int) -> sparse.csr_array:
        """Users × hot playlists: the cosine similarity to the `count` nearest other playlists."""
        size = self.by_artist.shape[1]
        itself = Pairs.one_each(users).where(users < size)
        return SparseScores(self.vectors[users], self.by_artist).strongest(count, itself, size)
