"""K-means clustering of users by the genres of their items. It follows no single paper.

A user is a unit TF-IDF vector of genres, and belongs to the cluster c with the nearest centre. With
p the popularity forecast, n the cluster's time-decayed hits and m the `smoothing`, the score is

    log p(i) + log((n(c, i) / p(i) + m) / (n(c) + m)),

plus a bonus for genres that the user named. Those also place a newcomer in a cluster.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from pydantic import Field
from scipy import sparse

from kion_baselines.data.arrays import NO_ITEM, Codes, Floats, Pairs
from kion_baselines.data.text import unit
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.parameters import ModelConfig
from kion_baselines.prediction import blocks
from kion_baselines.ranking.scores import FactorScores, Scores
from kion_kit.errors import KionError

_MOST_GENRES = 300
_MOST_CLUSTERED = 30_000
_ITEMS_PER_NAMED_GENRE = 3


class GenreClusters(Model):
    """Recommends what is popular in the cluster of users with the most similar genres."""

    class Config(ModelConfig):
        clusters: int = Field(default=40, ge=1, le=1000)
        """The number of clusters."""
        smoothing: float = Field(default=200, gt=0)
        """The number of events at which a cluster's counts weigh as much as overall popularity."""
        named: float = Field(default=4, ge=0)
        """The bonus in log-popularity of an item that has all the genres that a user named."""

    config: Config

    def fit(self, history: History) -> None:
        listed = _listed_genres(history.item_attributes.table)
        if listed.is_empty():
            raise KionError("genre-clusters needs an item table with a `genres` column.")
        counts = listed.group_by("genre").len().sort("len", "genre", descending=[True, False])
        self.genres = counts["genre"].head(_MOST_GENRES)
        self.item_genres = self._indicators(history.item_attributes.table)
        self.named = self._indicators(history.user_attributes.table)
        shares = history.counts @ self.item_genres / history.counts.sum()
        self.idf = np.log1p(1 / shares).astype(np.float32)

        hot = np.arange(history.n_hot, dtype=np.int32)
        self.centres = self._cluster(history, hot)
        members = sparse.vstack(
            [
                sparse.csr_array(self._membership(self._genre_vectors(history, users)))
                for users in blocks(hot, 50_000)
            ]
        )
        seen = history.matrix(history.hits * history.fading(8 * history.half_life)).T @ members
        smoothing, trend = self.config.smoothing, history.trend[:, None]
        lifts = (seen.toarray() / trend + smoothing) / (seen.sum(axis=0) + smoothing)
        self.items = np.hstack([np.log(lifts), self.item_genres.toarray()], dtype=np.float32)

    def score(self, history: History, users: Codes) -> Scores:
        return self._scores(
            history, self._genre_vectors(history, users), self.named[users].toarray()
        )

    def for_genres(self, history: History, genres: Sequence[str], k: int = 10) -> pl.Series:
        """The ids of the k best items for a newcomer who likes these genres."""
        self.check_history(history)
        table = pl.DataFrame({"genres": [genres if isinstance(genres, str) else ",".join(genres)]})
        for genre in _listed_genres(table)["genre"]:
            if genre not in self.genres:
                known = ", ".join(self.genres.sort())
                raise KionError(f"There is no genre {genre!r}. The genres are: {known}.")
        named = self._indicators(table).toarray()
        best = self._scores(history, unit(named * self.idf), named).top(k, Pairs.none(1))[0]
        return history.item_ids.ids.gather(best[best != NO_ITEM])

    def _indicators(self, table: pl.DataFrame) -> sparse.csr_array:
        """The table's rows × genres."""
        codes = self.genres.to_frame().with_row_index("code")
        cells = _listed_genres(table).join(codes, on="genre")
        places = (cells["row"].to_numpy(), cells["code"].to_numpy())
        shape = (table.height, len(self.genres))
        return sparse.csr_array((np.ones(cells.height, np.float32), places), shape=shape)

    def _genre_vectors(self, history: History, users: Codes) -> Floats:
        """Users × genres, as unit rows: those of their items, and those that they named."""
        pairs, events = history.events_of(users)
        parts = (history.weights[events], pairs.items, pairs.starts)
        seen = sparse.csr_array(parts, shape=(len(users), history.n_items)) @ self.item_genres
        return unit((seen + _ITEMS_PER_NAMED_GENRE * self.named[users]).toarray() * self.idf)

    def _cluster(self, history: History, hot: Codes) -> Floats:
        from sklearn.cluster import KMeans

        has_genre = self.item_genres.sum(axis=1)[history.items]
        users = hot[np.bincount(history.users, has_genre) > 0]
        sample = self._genre_vectors(history, users[:: len(users) // _MOST_CLUSTERED + 1])
        clusters = min(self.config.clusters, len(np.unique(sample.round(3), axis=0)))
        return unit(KMeans(clusters, random_state=self.config.seed).fit(sample).cluster_centers_)

    def _membership(self, vectors: Floats) -> Floats:
        """Users × clusters, with a 1 at the nearest. A user with no known genre is in none."""
        nearest = (vectors @ self.centres.T).argmax(axis=1)
        known = vectors.any(axis=1, keepdims=True)
        return np.eye(len(self.centres), dtype=np.float32)[nearest] * known

    def _scores(self, history: History, vectors: Floats, named: Floats) -> Scores:
        bonuses = self.config.named * named / np.maximum(named.sum(axis=1, keepdims=True), 1)
        users = np.hstack([self._membership(vectors), bonuses])
        return FactorScores(users, self.items, np.log(history.trend))


def _listed_genres(table: pl.DataFrame) -> pl.DataFrame:
    """Distinct `row` and `genre` pairs, from lists such as `Drama, sci-fi` or `Drama|Sci-Fi`."""
    cells = table.get_column("genres", default=pl.Series(dtype=pl.String)).cast(pl.String)
    return (
        cells.str.to_lowercase()
        .str.extract_all(r"[^,|;]+")
        .to_frame("genre")
        .with_row_index("row")
        .explode("genre")
        .with_columns(pl.col("genre").str.strip_chars())
        .filter(pl.col("genre") != "")
        .unique()
    )
