"""Playlist continuation by user-based kNN on titles. It follows no single paper.

A track scores Σ cos(u, v) ^ power over the nearest playlists v that hold it. The cosine is that of
the titles' sentence embeddings or, for a playlist with no title, of TF-IDF vectors of artists.
"""

from pydantic import Field
from scipy import sparse

from kion_baselines.data import text
from kion_baselines.data.arrays import Codes, scaled
from kion_baselines.history import History
from kion_baselines.model import Model
from kion_baselines.models.playlists.similarity import Artists, Titles, tracks_of
from kion_baselines.parameters import ModelConfig
from kion_baselines.ranking.scores import Scores, SparseScores


class TitleKNN(Model):
    """Recommends the tracks of playlists with similar titles or, to one with no title, of those
    that share its artists."""

    class Config(ModelConfig):
        encoder: str = Field(default_factory=lambda: text.ENCODER)
        """The sentence encoder: a name on the model hub, or a folder."""
        neighbours: int = Field(default=25, ge=1)
        """The number of nearest titles, or of nearest playlists by artists."""
        title_power: float = Field(default=4, gt=0, le=16)
        """A neighbour's weight is the cosine similarity of the titles, raised to this power."""
        artist_power: float = Field(default=2, gt=0, le=16)
        """The power for the cosine similarity of two playlists' artists."""

    config: Config

    def fit(self, history: History) -> None:
        self.titles, self.artists = Titles(history, self.config.encoder), Artists(history)
        tracks = tracks_of(history)
        self.tracks = sparse.vstack([self.titles.playlists.T @ tracks, tracks], format="csr")

    def score(self, history: History, users: Codes) -> Scores:
        config, untitled = self.config, ~self.titles.titled[users]
        by_title = self.titles.nearest(users, config.neighbours).power(config.title_power)
        by_artists = self.artists.nearest(users, config.neighbours).power(config.artist_power)
        weights = sparse.hstack([by_title, scaled(by_artists, rows=untitled)], format="csr")
        return SparseScores(weights, self.tracks)
