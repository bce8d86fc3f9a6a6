import errno
from datetime import datetime, timedelta

import polars as pl
import pytest

from kion_kit import Release
from kion_kit.errors import KionError
from kion_kit.hidden import read_key, read_labels, write_labels
from kion_kit.reading.source import SourceOptions, load_log
from kion_kit.relabelling import relabel
from kion_kit.release.folder import read_roster
from kion_kit.split import SplitOptions, split
from tests.kit.conftest import END
from tests.platforms import is_private

WEEK = timedelta(days=7)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "contest"


def pairs(frame):
    return set(frame.select("user_id", "item_id").rows())


def between(events, start, end):
    return events.filter(pl.col("timestamp").is_between(start, end, closed="left"))


def test_weeks_are_half_open_and_counted_back_from_the_end(events, save, out):
    summary = split(save(events), out, SplitOptions(keep_ids=True))
    release, labels = Release.load(out), read_labels(out)
    train = events.filter(pl.col("timestamp") < END - 2 * WEEK)
    public, private = between(events, END - 2 * WEEK, END - WEEK), between(events, END - WEEK, END)
    assert sorted(release.interactions.rows()) == sorted(train.drop("rating").rows())
    assert (pairs(labels["public"]), pairs(labels["private"])) == (pairs(public), pairs(private))
    assert labels["public"].height == len(pairs(public))
    assert release.targets.to_list() == sorted({*public["user_id"], *private["user_id"]})
    assert set(release.users["user_id"]) == set(events["user_id"])
    cold = set(public["user_id"]) - set(train["user_id"])
    assert summary.parts[1].cold_share == pytest.approx(len(cold) / public["user_id"].n_unique())
    roster = read_roster(out)
    assert roster.hot.tolist() == [user in train["user_id"] for user in release.targets]
    assert roster.item_counts.rows() == sorted(train["item_id"].value_counts().rows())
    assert release.roster().item_counts.equals(roster.item_counts)


@pytest.mark.parametrize(("k", "sample"), [(2, "[5, 4]"), (5, "[5, 4, 3, 1, 2]")])
def test_the_sample_ranks_by_the_last_window_and_then_by_all_training(k, sample, save, out):
    days_ago = {1: [30] * 9, 2: [30] * 3, 3: [15], 4: [15, 30], 5: [15, 16], 6: [1, 8] * 5}
    rows = [(7, item, END - timedelta(days)) for item in days_ago for days in days_ago[item]]
    log = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    split(save(log), out, SplitOptions(k=k, keep_ids=True))
    assert pl.read_csv(out / "release" / "sample_submission.csv")["item_id"].item() == sample


def test_a_release_keeps_fractions_of_a_second_and_refuses_edited_times(events, save, out):
    late = pl.duration(milliseconds=250 * (pl.int_range(pl.len()) % 2))
    events = events.with_columns(pl.col("timestamp") + late)
    split(save(events), out)
    expected = events.filter(pl.col("timestamp") < END - 2 * WEEK)["timestamp"]
    assert sorted(Release.load(out).interactions["timestamp"]) == sorted(expected)
    file = out / "release" / "interactions.csv"
    file.write_text("user_id,item_id,timestamp\n")
    assert Release.load(out).interactions.schema["timestamp"] == pl.Datetime("ms")
    file.write_text("user_id,item_id,timestamp\n1,1,soon\n")
    with pytest.raises(KionError, match="damaged or was edited"):
        Release.load(out)


@pytest.mark.parametrize(
    "infinity",
    [pl.lit(2**31 - 1).cast(pl.Date), pl.lit(2**63 - 1).cast(pl.Datetime("us", "Asia/Tokyo"))],
)
def test_an_infinite_date_in_parquet_is_no_value(infinity, events, save, out):
    log = events.with_columns(pl.col("user_id").replace(1000, None), valid_to=infinity)
    log = log.with_columns(valid_until=pl.date(9999, 12, 31))
    split(save(log, "log.parquet"), out, SplitOptions(publish=("valid_to", "valid_until")))
    published = Release.load(out).interactions[["valid_to", "valid_until"]]
    assert set(published.rows()) == {(None, "9999-12-31")}


def test_months_are_counted_back_from_the_end(save, out):
    days = pl.datetime_range(datetime(2021, 1, 1), datetime(2021, 4, 29), "1d", eager=True)
    log = save(pl.DataFrame({"user_id": 1, "item_id": 1, "timestamp": days}))
    periods = split(log, out, SplitOptions(window="1 month")).manifest.periods
    assert (periods["public"].start, periods["private"].start) == (
        datetime(2021, 2, 28),
        datetime(2021, 3, 30),
    )


def test_user_boards_divide_one_window(events, save, out):
    split(
        save(events), out, SplitOptions(boards="users", keep_ids=True, end="2021-02-22T03:00+03:00")
    )
    public, private = read_labels(out).values()
    assert pairs(public) | pairs(private) == pairs(between(events, END - 2 * WEEK, END - WEEK))
    assert not set(public["user_id"]) & set(private["user_id"])
    assert abs(public["user_id"].n_unique() - private["user_id"].n_unique()) <= 1


@pytest.mark.parametrize("rule", [{"label_where": "Rating >= 4"}, {"relevant_from": 4}])
def test_a_rule_chooses_labels_but_not_targets_or_training(events, save, out, rule):
    summary = split(save(events), out, SplitOptions(keep_ids=True, **rule))
    last = between(events, END - WEEK, END)
    labels, release = read_labels(out)["private"], Release.load(out)
    assert pairs(labels) == pairs(last.filter(pl.col("rating") >= 4))
    assert set(last["user_id"]) <= set(release.targets)
    graded = "relevant_from" in rule
    assert ("rating" in labels.columns) == ("rating" in release.interactions.columns) == graded
    assert summary.withheld == ([] if graded else ["rating"])


def test_only_kions_columns_and_the_named_ones_are_published(events, save, out):
    users = (
        events.select("user_id")
        .unique()
        .with_columns(age=30, email=pl.lit("x"), City=pl.lit("y"), title=pl.lit("Dr"))
    )
    log = save(events.with_columns(ip=pl.lit("z")))
    summary = split(log, out, SplitOptions(users=save(users, "u.csv"), publish=("rating", "City")))
    release = Release.load(out)
    assert release.interactions.columns == ["user_id", "item_id", "timestamp", "rating"]
    assert release.users.columns == ["user_id", "age", "City"]
    assert summary.withheld == ["ip", "email", "title"]


def test_the_catalogue_is_trainings_unless_asked(events, save, tmp_path):
    log, items = save(events), save("item_id,title\n1,Seen\n999,Unseen\n", "i.csv")
    for full in (False, True):
        split(log, tmp_path / str(full), SplitOptions(items=items, full_catalogue=full))
        assert ("Unseen" in Release.load(tmp_path / str(full)).items["title"]) == full
    with pytest.raises(KionError, match="--items"):
        split(log, tmp_path / "none", SplitOptions(full_catalogue=True))


def test_a_thin_tail_is_refused_with_an_end_that_works(events, save, out):
    straggler = events.tail(1).with_columns(timestamp=END + 9 * WEEK)
    log = save(pl.concat([events, straggler]))
    with pytest.raises(KionError, match=r"Use --end 2021-03-01\."):
        split(log, out)
    assert split(log, out, SplitOptions(end="2021-03-01")).dropped == {"from --end on": 1}


def test_a_window_longer_than_the_calendar_is_refused(events, save, out):
    with pytest.raises(KionError, match="shorter --window"):
        split(save(events), out, SplitOptions(window="9999y"))


def test_a_log_shorter_than_its_windows_is_refused(events, save, out):
    with pytest.raises(KionError, match=r"nothing to train on.*--window"):
        split(save(events), out, SplitOptions(window="1y"))


def test_hidden_is_private_and_never_overwritten(events, save, out):
    split(save(events), out)
    hidden = [out / "hidden", *(out / "hidden").iterdir()]
    assert all(is_private(path) for path in hidden)
    secret = read_key(out).secret
    with pytest.raises(KionError, match="never overwritten"):
        split(save(events), out)
    assert read_key(out).secret == secret


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failure_midway_leaves_nothing(events, save, out, monkeypatch, failure):
    def fail(*_):
        raise failure

    monkeypatch.setattr("kion_kit.hidden.write_key", fail)
    log = save(events)
    with pytest.raises(type(failure)):
        split(log, out)
    assert list(out.parent.iterdir()) == [log]


@pytest.fixture
def playlists(save):
    rows = [(user, f"t{user % 7 + place}", place) for user in range(50) for place in range(10)]
    save(pl.DataFrame({"user_id": range(50), "title": "Mix"}), "lists/users.csv")
    frame = pl.DataFrame(rows[::-1], ["user_id", "item_id", "position"], orient="row")
    return save(frame, "lists/interactions.csv").parent


def test_holdout_keeps_the_first_items_and_removes_some_titles(playlists, out):
    shares = {"target_share": 0.4, "empty_share": 0.25, "untitled_share": 0.25}
    split(playlists, out, SplitOptions(holdout=True, keep=3, k=500, **shares))
    release, labels = Release.load(out), pl.concat(read_labels(out).values())
    kept = release.interactions.filter(pl.col("user_id").is_in(release.targets.implode()))
    assert len(release.targets) == 20
    assert kept["position"].to_list() == [0, 1, 2] * 15
    assert labels.height == 15 * 7 + 5 * 10
    untitled = set(release.users.filter(pl.col("title").is_null())["user_id"])
    assert len(untitled) == 5
    assert untitled <= set(kept["user_id"])


def test_holdout_hides_a_random_share(playlists, out):
    split(playlists, out, SplitOptions(holdout=True, hide_share=0.3))
    labels = pl.concat(read_labels(out).values())
    assert labels["user_id"].value_counts()["count"].to_list() == [3] * 50
    assert not pairs(labels) & pairs(Release.load(out).interactions)


@pytest.mark.parametrize(
    "options", [{}, {"boards": "users"}, {"hide_item_ids": False}, {"holdout": True, "keep": 1}]
)
def test_a_corrected_log_changes_only_the_corrected_labels(events, save, out, options):
    events = events.with_columns(item_id=pl.int_range(pl.len()) % 499)
    split(save(events), out, SplitOptions(**options))
    before = read_labels(out)
    again = relabel(out, save(events))
    assert all(again[board].equals(before[board]) for board in before)

    key = read_key(out)
    user = before["private"]["user_id"][0]
    real = key.users.filter(user_id=user)["source_id"].item()
    late = events.tail(2).with_columns(user_id=pl.Series([real, 5]), item_id=pl.Series([777, 777]))
    write_labels(out, relabel(out, save(pl.concat([events, late]))))
    after = read_labels(out)
    assert after["public"].equals(before["public"])
    assert [pair[0] for pair in pairs(after["private"]) ^ pairs(before["private"])] == [user]


def test_a_release_gives_a_local_holdout_and_pandas_tables(events, save, out):
    split(save(events), out, SplitOptions(k=5))
    release = Release.load(out / "release")
    local = release.holdout()
    assert local.release.end == END - 4 * WEEK
    assert pairs(local.labels["private"]) == pairs(
        between(release.interactions, END - 3 * WEEK, END)
    )
    assert release.to_pandas().interactions.shape == release.interactions.shape
    manifest = load_log(out, SourceOptions(window="1d")).release.manifest
    assert (manifest.window, manifest.k) == ("1d", 5)


def test_a_damaged_or_missing_release_is_refused(events, save, out):
    with pytest.raises(KionError, match="no folder"):
        Release.load(out)
    split(save(events), out)
    with (out / "release" / "interactions.csv").open("a") as file:
        file.write("x,y,z\n")
    for read in (Release.load, read_roster):
        with pytest.raises(KionError, match="damaged"):
            read(out)


def test_the_command_prints_a_summary(kion, simulated, out):
    done = kion("split", simulated, "--out", out, "--metric", "ndcg", "--k", 20)
    assert done.returncode == 0
    assert [line.split()[0] for line in done.stdout.splitlines()[1:4]] == [
        "train",
        "public",
        "private",
    ]
    assert "ndcg@20, on simulated data" in done.stdout
    assert Release.load(out).users.columns == ["user_id", "age", "income", "sex", "kids_flg"]
    assert kion("split", simulated, "--out", out).returncode == 1


@pytest.mark.parametrize(
    "wrong",
    [
        ["--keep", 3],
        ["--window", "soon"],
        ["--k", 501],
        ["--end", "01/02/2021"],
        ["--metric", "auc"],
    ],
)
def test_wrong_usage_exits_2(kion, simulated, out, wrong):
    assert kion("split", simulated, "--out", out, *wrong).returncode == 2


def test_a_small_board_gets_a_notice_and_a_large_one_does_not(events, save, simulated, tmp_path):
    for log, is_small in ((save(events), True), (simulated, False)):
        notices = split(log, tmp_path / str(is_small)).notices
        assert any("A board has only" in notice for notice in notices) == is_small
