import pytest

from benchmarks.fuzz_logs import run_case
from kion_kit import Release
from kion_kit.errors import KionError
from kion_kit.split import SplitOptions, split

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("source", "options", "rows", "item_columns"),
    [
        ("movietweetings", {"end": "2013-09-09"}, 106_399, {"title", "genres"}),
        ("online_retail", {"end": "2011-12-05"}, 541_909, set()),
        ("anime/anime.zip", {"holdout": True, "relevant_from": 8}, 419_943, {"title", "genres"}),
        ("playlists", {"holdout": True, "keep": 5}, 24_489, {"title", "artist"}),
    ],
)
def test_every_row_is_accounted_for(real_data, tmp_path, source, options, rows, item_columns):
    summary = split(real_data / source, tmp_path, SplitOptions(**options))
    assert sum(part.events for part in summary.parts) + sum(summary.dropped.values()) == rows
    items = Release.load(tmp_path).items
    assert all(items[name].is_not_null().mean() > 0.9 for name in item_columns)


def test_lastfm_has_the_published_years(real_data, tmp_path):
    options = SplitOptions(window="1y", end="2011-01-01")
    parts = split(real_data / "lastfm", tmp_path, options).parts
    assert [part.events for part in parts[1:]] == [4687, 6133]


def test_globos_tail_is_refused_with_the_end_of_its_busy_days(real_data, tmp_path):
    options = {"window": "1d", "boards": "users"}
    with pytest.raises(KionError, match="--end 2017-10-17"):
        split(real_data / "globo", tmp_path, SplitOptions(**options))
    split(real_data / "globo", tmp_path, SplitOptions(end="2017-10-17", **options))
    times = Release.load(tmp_path).interactions["click_timestamp"]
    assert times.dt.date().max().isoformat() == "2017-10-15"


def test_fuzzed_logs_are_read_or_refused():
    assert {run_case(seed=0, case=case) for case in range(200)} == {"read", "refused"}
