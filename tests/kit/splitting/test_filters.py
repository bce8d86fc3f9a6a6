"""`--leave-last`, the minimum counts, `--new-items-only`, `--user-part` and tiny boards."""

import re
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from kion_kit import KionError, Release
from kion_kit.hidden import read_labels
from kion_kit.relabelling import relabel
from kion_kit.release.labels import labels_of
from kion_kit.split import SplitOptions, split
from tests.kit.conftest import END


@pytest.fixture
def cut(save, tmp_path):
    def run(log, name="contest", **options):
        out = tmp_path / name
        summary = split(save(log), out, SplitOptions(**{"keep_ids": True} | options))
        return Release.load(out), pl.concat(read_labels(out).values()), summary

    return run


@pytest.fixture
def sequences():
    """Each user's items are 0 to 4 in order of time, and the rows are shuffled."""
    rows = [(user, step, END + timedelta(days=step)) for user in range(30) for step in range(5)]
    log = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    return log.sample(fraction=1, shuffle=True, seed=0)


def pairs(frame):
    return set(frame.select("user_id", "item_id").rows())


@pytest.mark.parametrize("name", ["timestamp", "when"])
def test_leave_last_finds_the_time_column(sequences, cut, name):
    release, labels, _ = cut(sequences.rename({"timestamp": name}), leave_last=2)
    assert pairs(labels) == {(user, item) for user in range(30) for item in (3, 4)}
    assert set(pl.concat(release.holdout().labels.values())["item_id"]) == {1, 2}


def test_leave_last_asks_which_of_two_times_unless_there_is_a_position(sequences, cut):
    log = sequences.rename({"timestamp": "created_at"}).with_columns(updated_at=END)
    with pytest.raises(KionError, match="Which column is the time"):
        cut(log, leave_last=1)
    _, labels, _ = cut(log.with_columns(position=4 - pl.col("item_id")), leave_last=1)
    assert set(labels["item_id"]) == {0}


@pytest.mark.parametrize("has_times", [True, False])
def test_leave_last_breaks_ties_by_row_and_says_when_rows_are_all_it_has(sequences, cut, has_times):
    log = sequences.with_columns(timestamp=END) if has_times else sequences.drop("timestamp")
    _, labels, summary = cut(log, leave_last=1)
    assert pairs(labels) == pairs(log.unique("user_id", keep="last"))
    assert any("last rows in the file" in notice for notice in summary.notices) != has_times


def test_leave_last_keeps_short_histories_and_publishes_nothing_of_the_last_events(
    sequences, cut, tmp_path
):
    log = pl.concat([sequences, sequences.head(1).with_columns(user_id=pl.lit(99, pl.Int64))])
    release, _, _ = cut(log, "a", leave_last=1, keep_ids=False)
    assert (len(release.targets), len(release.hot_users())) == (30, 31)
    is_hidden = (pl.col("item_id") == 4) & (pl.col("user_id") != 99)
    other = log.with_columns(
        pl.when(is_hidden).then(pl.col(name) + change).otherwise(name)
        for name, change in (("item_id", 50), ("timestamp", timedelta(hours=999)))
    )
    cut(other, "b", leave_last=1, keep_ids=False, secret_from=tmp_path / "a")
    for file in (tmp_path / "a" / "release").glob("*.csv"):
        assert file.read_bytes() == (tmp_path / "b" / "release" / file.name).read_bytes()


def test_minimum_counts_hold_together_and_ignore_hidden_events(cut):
    """Item 3 has one training event. Without it user 30 has one, and without them so has item 4."""
    train = [*((user, item) for user in range(30) for item in (1, 2)), (30, 3), (30, 4), (0, 4)]
    hidden = [(user, item) for user in range(32) for item in (1, 3, 4, 5)]
    rows = [(*pair, END - timedelta(days=9)) for pair in train] + [(*pair, END) for pair in hidden]
    log = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    options = {"boards": "users", "end": END + timedelta(days=1)}
    release, labels, summary = cut(log, min_user_events=2, min_item_events=2, **options)
    assert pairs(release.interactions) == set(train[:60])
    assert release.targets.to_list() == release.users["user_id"].to_list() == list(range(30))
    assert pairs(labels) == {(user, 1) for user in range(30)}
    assert summary.dropped == {"of users or items with too few events": 3 + 8}
    with pytest.raises(KionError, match="Lower --min-user-events"):
        cut(log, "none", min_user_events=4, **options)


def test_repeats_are_no_labels_but_their_users_stay_targets(events, cut):
    events = events.with_columns(pl.col("item_id") % 6, pl.col("user_id") % 200)
    plain, every_label, _ = cut(events, "plain")
    release, labels, _ = cut(events, new_items_only=True)
    assert pairs(labels) == pairs(every_label) - pairs(release.interactions) != pairs(every_label)
    assert release.targets.equals(plain.targets)
    local = release.holdout()
    for each in (local.labels, labels_of(local.hidden, release.manifest)):
        assert not pairs(pl.concat(each.values())) & pairs(local.release.interactions)
    assert pairs(pl.concat(local.hidden.values())) & pairs(local.release.interactions)


def test_the_manifest_has_no_key_of_an_unused_filter(events, cut, tmp_path):
    cut(events, user_part="1/2")
    text = (tmp_path / "contest" / "release" / "competition.toml").read_text()
    assert not re.search("new_items|min_|part", text)


@pytest.mark.parametrize("shape", [{}, {"boards": "users"}, {"holdout": True}, {"leave_last": 1}])
@pytest.mark.parametrize(
    "rule",
    [
        {"new_items_only": True, "keep_ids": False},
        {"min_user_events": 3, "min_item_events": 12, "keep_ids": False},
        {"user_part": "2/3", "new_items_only": True},
    ],
)
def test_the_same_log_gives_the_same_labels(events, cut, save, tmp_path, shape, rule):
    item = pl.col("item_id") ** 2 // 40
    events = events.with_columns(pl.col("user_id") % 97, item_id=item)
    _, labels, _ = cut(events, **shape, **rule)
    assert pl.concat(relabel(tmp_path / "contest", save(events)).values()).equals(labels)


def test_user_parts_are_disjoint_complete_and_the_same_in_any_split(events, cut):
    def users(name, part, **options):
        return set(cut(events, name, user_part=part, **options)[0].users["user_id"])

    parts = [users(f"part{number}", f"{number}/3") for number in (1, 2, 3)]
    assert sorted(user for part in parts for user in part) == sorted(set(events["user_id"]))
    assert min(map(len, parts)) > 130
    assert users("other", "2/3", holdout=True) == parts[1]


@pytest.mark.parametrize("part", ["0/3", "4/3", "half", "1/0"])
def test_a_wrong_part_is_wrong_usage(kion, tmp_path, part):
    assert kion("split", "log.csv", "--out", tmp_path / "a", "--user-part", part).returncode == 2


@pytest.mark.parametrize(
    ("days_apart", "advice", "options"),
    [(1 / 8, "--window 4w", {"window": "4w"}), (10, "--holdout", {"holdout": True})],
)
def test_a_tiny_board_names_a_split_that_works(cut, days_apart, advice, options):
    rows = [
        (user, item, END - timedelta(days=user * days_apart + item * 2))
        for user in range(600)
        for item in range(5)
    ]
    log = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    log = log if days_apart > 1 else log.with_columns(pl.max("timestamp").over("user_id"))
    (notice,) = (each for each in cut(log)[2].notices if "A board has only" in each)
    assert advice in notice
    smallest = min(part.users for part in cut(log, "advised", **options)[2].parts[1:])
    assert smallest >= 100 and f"about {smallest} " in notice


def test_an_empty_folder_is_used_where_renaming_onto_it_fails(events, cut, tmp_path, monkeypatch):
    rename = Path.replace

    def as_on_windows(source, target):
        if Path(target).is_dir():
            raise PermissionError(13, "Access is denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    (tmp_path / "contest").mkdir()
    assert cut(events)[1].height
