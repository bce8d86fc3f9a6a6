"""The three contests of docs/how-to/contests.md, on the real logs."""

import re
from pathlib import Path

import pytest

from kion_baselines import backtest
from kion_kit.reading.source import SourceOptions, load_log
from tests.guides import follow

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[3] / "docs" / "how-to" / "contests.md"


def follow_section(heading, folder):
    """The section's leaderboard, and its backtest's first table. One fold keeps it short."""
    section = PAGE.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    printed = follow(re.sub(r"--folds \d+", "--folds 1", section), folder)
    board, compared = printed.split("\nScored on ")
    ranked = [line.split()[0] for line in compared.split("\n\n")[1].splitlines()[2:]]
    posted = re.search(r"for model in (.*); do", section)[1].split()
    assert all(model in board[board.rindex(" as entry ") :] for model in posted)
    assert set(re.search(r"--models (\S+)", section)[1].split(",")) < set(ranked)
    return ranked, compared


def test_lastfm(real_data, tmp_path):
    _, compared = follow_section("Last.fm", tmp_path)
    assert "pooled_recall" in compared.split("By depth")[1]


def test_anime(real_data, tmp_path):
    ranked, compared = follow_section("Anime", tmp_path)
    assert ranked[0] == "anime-lambdamart"
    assert all(metric in compared for metric in ("ndcg@10", "map@10", "rmse"))


def test_playlists(real_data, tmp_path):
    _, compared = follow_section("Playlists", tmp_path)
    for part in (": titled (", ": untitled (", ": title only (", "artist_precision@100"):
        assert part in compared


def test_titles_beat_popularity_and_the_playlist_recipe_beats_its_sources(real_data):
    options = SourceOptions(
        holdout=True, keep=5, empty_share=0.3, untitled_share=0.3, k=100, metric="ndcg"
    )
    models = ["popular", "title-knn", "svd", "artists-first", "playlist-lambdamart"]
    records = backtest(load_log(real_data / "playlists", options).release, models, 5).records()
    title_only = {each["model"]: each["next"]["title only"]["ndcg@100"] for each in records}
    assert records[0]["model"] == "playlist-lambdamart"
    assert title_only["title-knn"] > title_only["popular"]
