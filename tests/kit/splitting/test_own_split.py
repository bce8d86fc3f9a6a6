"""`--test FILE`: a split that the organiser has made already."""

from datetime import timedelta

import polars as pl
import pytest

from kion_kit import KionError, Release
from kion_kit.hidden import read_key, read_labels
from kion_kit.reading.source import load_log
from kion_kit.relabelling import relabel
from kion_kit.split import SplitOptions, split
from kion_kit.splitting.own_holdout import own_holdout
from tests.kit.conftest import END

STEP = pl.col("step")


@pytest.fixture
def log():
    """Each of 40 users has ten different items, on ten days in a row from a day of their own."""
    rows = [
        (user, (user + 3 * step) % 50, END + timedelta(days=user % 20 + step), step)
        for user in range(40)
        for step in range(10)
    ]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "step"], orient="row")


@pytest.fixture
def cut(save, tmp_path):
    def run(train, test, **options):
        options = SplitOptions(test=save(test, "test.csv"), **{"keep_ids": True} | options)
        summary = split(save(train, "train.csv"), tmp_path / "contest", options)
        return Release.load(tmp_path / "contest"), read_labels(tmp_path / "contest"), summary

    return run


def pairs(*frames):
    return {pair for frame in frames for pair in frame.select("user_id", "item_id").rows()}


def as_lists(events):
    lists = events.group_by("user_id", maintain_order=True).agg("item_id")
    return "".join(f"{user} {' '.join(map(str, items))}\n" for user, items in lists.rows())


def test_the_files_become_training_and_labels_and_users_are_divided(log, cut):
    train, test = log.filter(STEP < 8), log.filter(STEP >= 8)
    release, labels, _ = cut(train, test)
    assert pairs(release.interactions) == pairs(train)
    assert pairs(*labels.values()) == pairs(test)
    public, private = (set(board["user_id"]) for board in labels.values())
    assert len(public) == len(private) == 20 and not public & private


@pytest.mark.parametrize(
    ("is_test", "rule", "guess"),
    [
        (STEP == 9, {"leave_last": 1}, "each user's last 1"),
        (STEP >= 7, {"leave_last": 3}, "each user's last 3"),
        (STEP.is_in([2, 5, 9]), {"hide_share": 0.3}, "a random 30%"),
        ((STEP == 9) & (pl.col("user_id") < 10), {"leave_last": 1, "target_share": 0.25}, "last 1"),
        (pl.col("user_id") < 10, {"empty_share": 1, "target_share": 0.25}, "every event of 100%"),
    ],
)
def test_a_local_holdout_has_the_shape_of_the_split(log, cut, is_test, rule, guess):
    release, _, summary = cut(log.filter(~is_test), log.filter(is_test))
    assert release.manifest.holdout.model_dump().items() >= rule.items()
    assert any(guess in notice for notice in summary.notices)
    assert release.holdout().labels["public"].height


def test_later_test_events_give_a_window(log, cut):
    is_test = pl.col("timestamp") >= END + timedelta(days=24)
    release, _, _ = cut(log.filter(~is_test), log.filter(is_test))
    assert (release.manifest.holdout, release.manifest.window) == (None, "5d")
    assert release.end == END + timedelta(days=24)
    assert release.holdout().release.end == END + timedelta(days=19)


@pytest.mark.parametrize("count", [1, 2])
def test_item_lists_of_one_length_are_the_next_items(log, cut, tmp_path, count):
    is_test = 10 - count <= STEP
    train = log.filter(~is_test, pl.col("user_id") % 4 <= STEP)
    release, labels, _ = cut(as_lists(train), as_lists(log.filter(is_test)))
    assert release.manifest.holdout.leave_last == count
    assert pairs(*labels.values()) == pairs(log.filter(is_test))
    assert pairs(*relabel(tmp_path / "contest", tmp_path / "test.csv").values()) == pairs(
        log.filter(is_test)
    )


def test_a_test_file_may_have_other_names_fewer_columns_and_retyped_ids(log, cut):
    padded = log.with_columns(pl.col("item_id").cast(pl.String).str.zfill(4), rating=STEP)
    test = log.filter(STEP == 9).select(movie="item_id", user="user_id")
    release, labels, _ = cut(padded.filter(STEP < 9), test)
    assert pairs(*labels.values()) == pairs(padded.filter(STEP == 9))
    assert release.manifest.columns.rating is None


def test_unknown_ids_and_repeats_are_labels_but_copied_events_are_not(log, cut):
    train = log.filter(STEP < 9)
    later = END + timedelta(days=15)
    extra = pl.DataFrame(
        [(99, 1, later, 0), (0, 777, later, 0), (0, 0, later, 0)], log.schema, orient="row"
    )
    test = pl.concat([log.filter(STEP == 9), extra])
    release, labels, summary = cut(train, pl.concat([test, train.tail(2)]))
    assert pairs(*labels.values()) == pairs(test)
    assert 99 in release.targets and 777 not in release.items["item_id"]
    assert summary.dropped == {"of the test file that are training events too": 2}
    assert any("1 test events repeat" in notice for notice in summary.notices)


def test_files_that_contain_each_other_or_share_no_item_are_refused(log, cut):
    train = log.filter(STEP < 9)
    for files in ((log, log.filter(STEP == 9)), (train, log)):
        with pytest.raises(KionError, match="Neither file may contain the other"):
            cut(*files)
    with pytest.raises(KionError, match="No item of the test file"):
        cut(train, log.with_columns(pl.col("item_id") + 1000))


@pytest.mark.parametrize("is_test", [STEP >= 8, pl.col("timestamp") >= END + timedelta(days=24)])
def test_a_corrected_test_file_changes_only_its_labels(log, cut, save, tmp_path, is_test):
    test = log.filter(is_test)
    _, labels, _ = cut(log.filter(~is_test), test, keep_ids=False)
    again = relabel(tmp_path / "contest", save(test))
    assert all(again[board].equals(labels[board]) for board in labels)
    corrected = relabel(tmp_path / "contest", save(test.slice(1)))
    ((user, _),) = pairs(*labels.values()) ^ pairs(*corrected.values())
    users = read_key(tmp_path / "contest").users
    assert users.filter(user_id=user)["source_id"].item() == test["user_id"][0]
    with pytest.raises(KionError, match="Neither file"):
        relabel(tmp_path / "contest", save(log.filter(~is_test)))


def test_a_backtest_gets_all_test_users_under_pseudonyms(log, save):
    log = log.with_columns(pl.col("user_id", "item_id") + 1000)
    test = log.filter(STEP >= 8)
    options = SplitOptions(test=save(test, "test.csv"))
    holdout, withheld = own_holdout(load_log(save(log.filter(STEP < 8)), options))
    (labels,) = holdout.labels.values()
    assert (labels.height, holdout.release.interactions.height) == (80, 320)
    assert holdout.release.targets.to_list() == list(range(40))
    assert labels["item_id"].max() < 50 and withheld == ["step"]
    assert not pairs(labels) & pairs(holdout.release.interactions)


@pytest.mark.parametrize("wrong", [["--window", "1d"], ["--leave-last", 1], ["--boards", "weeks"]])
def test_another_cut_beside_the_test_file_is_wrong_usage(kion, tmp_path, wrong):
    assert kion("split", "a", "--test", "b", "--out", tmp_path / "c", *wrong).returncode == 2
