"""Nothing in `release/` may tell a hidden item or a user's board."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from kion_kit import Release
from kion_kit.hidden import read_key, read_labels
from kion_kit.split import SplitOptions, split
from tests.kit.conftest import END

IS_HIDDEN = pl.col("timestamp") >= END - timedelta(days=7)
ITEM = pl.col("item_id")


def release_bytes(competition):
    return {path.name: path.read_bytes() for path in (competition / "release").iterdir()}


def hidden_as(column, value, hidden=IS_HIDDEN):
    return pl.when(hidden).then(value).otherwise(pl.col(column).cast(pl.String)).alias(column)


CHANGES = {
    "another known item": hidden_as("item_id", pl.lit("1")),
    "items of the table alone": hidden_as("item_id", (ITEM % 5 + 41).cast(pl.String)),
    "text ids": hidden_as("item_id", "new" + ITEM.cast(pl.String)),
    "padded ids": hidden_as("item_id", ITEM.cast(pl.String).str.zfill(6)),
    "times of day": pl.col("timestamp")
    + pl.when(IS_HIDDEN).then(timedelta(seconds=1.5)).otherwise(timedelta()),
    "fractions": hidden_as("rating", pl.lit("2.5")),
    "words among numbers": hidden_as("rating", pl.lit("none given")),
    "a word among padded numbers": hidden_as("price", pl.lit("free")),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    "choice",
    [{}, {"boards": "users", "hide_item_ids": True}, {"full_catalogue": True, "keep_ids": True}],
)
def test_hidden_events_change_no_byte_of_the_release(events, save, tmp_path, change, choice):
    events = events.with_columns(price=pl.lit("1.50"))
    items = save(pl.DataFrame({"item_id": range(1, 46), "year": range(1975, 2020)}), "items.csv")
    users = save(pl.DataFrame({"user_id": range(1000, 1600, 2), "age": 30}), "users.csv")
    options = dict(items=items, users=users, name="Contest", publish=("rating", "price"), **choice)
    first, second = tmp_path / "first", tmp_path / "second"
    split(save(events), first, SplitOptions(**options))
    split(
        save(events.with_columns(CHANGES[change])),
        second,
        SplitOptions(secret_from=first, **options),
    )
    assert release_bytes(first) == release_bytes(second)
    if "item_id" in CHANGES[change].meta.root_names():
        assert not read_labels(first)["private"].equals(read_labels(second)["private"])


def test_held_out_items_change_no_byte_of_the_release(save, tmp_path):
    rows = [(user, user % 9 + place, place) for user in range(30) for place in range(6)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "position"], orient="row")
    changed = events.with_columns(hidden_as("item_id", pl.lit("new"), pl.col("position") >= 2))
    options = {"holdout": True, "keep": 2, "target_share": 1, "empty_share": 0.2, "name": "Contest"}
    split(save(events), tmp_path / "a", SplitOptions(**options))
    split(save(changed), tmp_path / "b", SplitOptions(secret_from=tmp_path / "a", **options))
    assert release_bytes(tmp_path / "a") == release_bytes(tmp_path / "b")


@pytest.fixture
def fixed_secret(save):
    return save(b"a secret for tests", "origin/hidden/secret").parent.parent


@pytest.mark.parametrize(("keep_ids", "tells"), [(True, True), (False, False)])
def test_a_pseudonym_tells_nothing_of_the_board(
    events, save, tmp_path, fixed_secret, keep_ids, tells
):
    out = tmp_path / "contest"
    split(save(events), out, SplitOptions(keep_ids=keep_ids, secret_from=fixed_secret))
    release = Release.load(out)
    cold = release.targets.filter(~release.roster().hot)
    is_private = cold.is_in(read_labels(out)["private"]["user_id"].implode())
    assert (abs(np.corrcoef(cold, is_private)[0, 1]) > 0.25) == tells


def test_rows_follow_published_ids_alone(events, save, tmp_path):
    options = {"hide_item_ids": True, "name": "Contest"}
    split(save(events), tmp_path / "a", SplitOptions(**options))
    shuffled = save(events.sample(fraction=1, shuffle=True, seed=0))
    split(shuffled, tmp_path / "b", SplitOptions(secret_from=tmp_path / "a", **options))
    assert release_bytes(tmp_path / "a") == release_bytes(tmp_path / "b")
    for name in ("interactions", "users", "items", "sample_submission"):
        assert pl.read_csv(tmp_path / "a" / "release" / f"{name}.csv")[:, 0].is_sorted()


def test_each_split_has_its_own_secret(events, save, tmp_path):
    for name in "ab":
        split(save(events), tmp_path / name)
    first, second = (read_key(tmp_path / name).users["user_id"] for name in "ab")
    assert sorted(first) == sorted(second) == list(range(len(first)))
    assert (first == second).mean() < 0.1


def test_new_items_get_pseudonyms_that_cannot_be_guessed(events, save, tmp_path):
    log = save(events.with_columns(CHANGES["text ids"]))
    split(log, tmp_path / "contest", SplitOptions(hide_item_ids=True))
    new = read_labels(tmp_path / "contest")["private"]["item_id"].unique().sort()
    assert len(new) > 30
    assert min(new[0], new.diff().min()) > 10**6
