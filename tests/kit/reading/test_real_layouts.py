"""Real logs whose layout has to be recognised, and which no plausibility check may refuse."""

import pytest

from kion_kit.split import SplitOptions, split

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("source", "options", "events", "position"),
    [
        ("gowalla/train.txt", {"holdout": True}, 810_128, None),
        ("beauty", {"holdout": True}, 198_502, "position"),
        ("30music", {"end": "2014-12-31"}, 343_183, None),
        ("movielens_small", {"holdout": True, "relevant_from": 4}, 100_836, None),
        (
            "yoochoose",
            {"user_col": "sessionid", "window": "1d", "boards": "users", "end": "2014-04-07"},
            70_278,
            None,
        ),
    ],
)
def test_every_event_is_read(real_data, tmp_path, source, options, events, position):
    summary = split(real_data / source, tmp_path, SplitOptions(**options))
    assert sum(part.events for part in summary.parts) + sum(summary.dropped.values()) == events
    assert summary.manifest.columns.position == position
