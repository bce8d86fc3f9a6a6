"""A participant's tricks, tried on releases of logs whose ids and columns carry the answers."""

import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kion_kit import Release
from kion_kit.hidden import read_key, read_labels, replace_labels
from kion_kit.relabelling import relabel
from kion_kit.split import SplitOptions, split
from tests.kit.conftest import END

VIEWS = pl.col("views")
WHOLE_LOG_COLUMNS = {
    "a count": VIEWS,
    "a share": VIEWS / VIEWS.sum(),
    "a count with a unit": pl.format("{} views", VIEWS),
    "a count with a label": pl.format("seen by {}", VIEWS),
    "a count in thousands": pl.format("{}K", VIEWS / 1000),
    "a count with gaps": pl.when(VIEWS > 1).then(VIEWS.cast(pl.String)).otherwise(pl.lit("few")),
    "a flag": VIEWS > 2,
    "a flag in words": pl.when(VIEWS > 2).then(pl.lit("Yes")).otherwise(pl.lit("No")),
    "a date": pl.col("latest").dt.date(),
    "a date in words": pl.col("latest").dt.strftime("%a, %d %b %Y"),
    "the id": pl.col("item_id"),
    "the id in a code": pl.format("tt{}", pl.col("item_id").cast(pl.String).str.zfill(7)),
    "the id in a sentence": pl.format("See the page of this one at /i/{}.html", "item_id"),
}


def log_of_rare_items(seed):
    """Each user has some popular items and some that nobody else has, listed user by user."""
    random = np.random.default_rng(seed)
    rows = [
        (user, item, END - timedelta(days=int(random.integers(1, 43))))
        for user in range(120)
        for item in [*random.choice(30, 4, replace=False), *(1000 + 10 * user + np.arange(8))]
    ]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    # Numbered by first appearance, as `pandas.factorize` does it.
    first_row = pl.int_range(pl.len()).alias("row")
    numbered = pl.col("row").min().over("item_id").rank("dense").cast(pl.Int64)
    return events.with_columns(first_row).with_columns(item_id=numbered).drop("row")


def recall_of_the_gap_rule(competition):
    """Recommend the ids that are missing from the catalogue next to a user's own items."""
    release = Release.load(competition)
    guesses = (
        release.interactions.select(
            "user_id", pl.int_ranges(pl.col("item_id") - 2, pl.col("item_id") + 3)
        )
        .explode("item_id")
        .join(release.items, on="item_id", how="anti")
    )
    labels = pl.concat(read_labels(competition).values())
    return labels.join(guesses, on=["user_id", "item_id"], how="semi").height / labels.height


def files_of(competition):
    return {path.name: path.read_bytes() for path in (competition / "release").iterdir()}


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    columns=st.dictionaries(
        st.from_regex(r"x[a-z_]{1,10}", fullmatch=True),
        st.sampled_from(sorted(WHOLE_LOG_COLUMNS)),
        min_size=1,
    ),
    holdout=st.booleans(),
)
def test_renumbered_ids_and_whole_log_columns_give_a_participant_nothing(seed, columns, holdout):
    events = log_of_rare_items(seed)
    facts = events.group_by("item_id").agg(views=pl.len(), latest=pl.max("timestamp"))
    plain = facts.select("item_id", genres=pl.lit("Drama"))
    leaky = plain.hstack(facts.select(**{n: WHOLE_LOG_COLUMNS[c] for n, c in columns.items()}))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        events.write_csv(folder / "log.csv")

        def cut(name, items, **options):
            items.write_csv(table := folder / f"{name}.csv")
            options = SplitOptions(items=table, name="Contest", holdout=holdout, **options)
            return split(folder / "log.csv", folder / name, options)

        cut("plain", plain)
        summary = cut("leaky", leaky, secret_from=folder / "plain")
        assert files_of(folder / "leaky") == files_of(folder / "plain")
        assert set(columns) <= set(summary.withheld)
        assert recall_of_the_gap_rule(folder / "leaky") == 0
        cut("open", leaky, secret_from=folder / "plain", hide_item_ids=False)
        assert recall_of_the_gap_rule(folder / "open") > 0.5


def test_the_item_table_keeps_descriptions_and_fixed_properties(events, save, tmp_path):
    ids = pl.col("item_id")
    items = pl.DataFrame({"item_id": range(1, 41)}).with_columns(
        title=pl.format("Saw {}", ids % 3 + 100),
        brand=pl.format("b{}", ids % 7 + 100),
        colour=pl.lit("red"),
        year=1980 + ids,
        price=ids + 100.5,
        popularity=pl.lit("high"),
        description=pl.format("The film with the number {} in our shop", ids),
        members=ids * 17,
    )
    options = {"items": save(items, "items.csv")}
    summary = split(save(events), tmp_path / "a", SplitOptions(**options))
    public = ["title", "brand", "colour", "year", "price"]
    assert Release.load(tmp_path / "a").items.columns[1:] == summary.item_columns == public
    assert summary.withheld == ["rating", "popularity", "description", "members"]
    split(save(events), tmp_path / "b", SplitOptions(publish=("members",), **options))
    assert Release.load(tmp_path / "b").items.columns[1:] == [*public, "members"]


@pytest.mark.parametrize(
    ("flags", "real_users", "real_items"),
    [
        ([], False, False),
        (["--keep-item-ids"], False, True),
        (["--keep-ids"], True, True),
        (["--keep-ids", "--hide-item-ids"], True, False),
    ],
)
def test_which_ids_are_real(kion, events, save, tmp_path, flags, real_users, real_items):
    assert kion("split", save(events), "--out", tmp_path / "contest", *flags).returncode == 0
    key = read_key(tmp_path / "contest")
    assert (key.users["source_id"] == key.users["user_id"]).all() == real_users
    assert (key.items["source_id"] == key.items["item_id"]).all() == real_items


def test_positions_do_not_show_where_items_were_hidden(save, tmp_path):
    rows = [(user, (user + 3 * place) % 50, place) for user in range(40) for place in range(1, 11)]
    log = save(pl.DataFrame(rows, ["user_id", "item_id", "position"], orient="row"))
    split(log, tmp_path / "contest", SplitOptions(holdout=True))
    assert (
        Release.load(tmp_path / "contest").interactions["position"].to_list() == [*range(1, 9)] * 40
    )


def test_a_rule_on_real_ids_is_applied_but_not_published(events, save, tmp_path):
    split(save(events), tmp_path / "contest", SplitOptions(label_where="item_id <= 5"))
    assert Release.load(tmp_path / "contest").manifest.label_where is None
    labels = pl.concat(read_labels(tmp_path / "contest").values())
    assert labels.join(read_key(tmp_path / "contest").items, on="item_id")["source_id"].max() == 5


def test_a_backtest_on_a_raw_log_sees_the_published_columns(kion, events, save):
    save("item_id,genres,views\n1,Drama,7\n2,Drama,9\n", "log/items.csv")
    spy = save(
        "from kion_baselines import DenseModel\n"
        "class Spy(DenseModel):\n"
        "    def fit(self, history):\n"
        "        print(history.release.items.columns, history.release.interactions.columns)\n"
        "    def score_items(self, history, users):\n"
        "        return history.counts[None].repeat(len(users), 0)\n",
        "spy.py",
    )
    command = ["backtest", save(events, "log/interactions.csv").parent, "--models", f"{spy}:Spy"]
    assert "['item_id', 'genres'] ['user_id', 'item_id', 'timestamp']" in kion(*command).stdout
    assert "['item_id', 'genres', 'views']" in kion(*command, "--publish", "views").stdout


@pytest.mark.parametrize(
    "options",
    [
        {"holdout": True, "label_where": "quantity > 0"},
        {"holdout": True, "label_where": "quantity > 0", "keep": 2, "time_col": "timestamp"},
        {"holdout": True, "relevant_from": 3, "empty_share": 0.2, "keep_ids": True},
        {"holdout": True, "where": "quantity <> 1", "hide_share": 0.5, "target_share": 0.5},
        {"label_where": "quantity > 0", "boards": "users", "rating_col": "rating"},
        {"label_where": "item_id < 3"},
    ],
)
def test_the_same_log_gives_the_same_labels_where_pairs_repeat(events, save, tmp_path, options):
    quantity = np.random.default_rng(0).integers(-1, 3, events.height)
    events = events.with_columns(pl.col("item_id") % 4, pl.col("user_id") % 97, quantity=quantity)
    split(save(events), out := tmp_path / "contest", SplitOptions(**options))
    labels = read_labels(out)
    for log in (events, events.sample(fraction=1, shuffle=True, seed=0)):
        again = relabel(out, save(log))
        assert all(again[board].equals(labels[board]) for board in labels)


def test_a_corrected_rating_of_a_repeated_pair_reaches_its_label(save, tmp_path):
    rows = [(user, 7, rating, at) for user in range(20) for at, rating in enumerate((3, 8))]
    events = pl.DataFrame(rows, ["user_id", "item_id", "rating", "position"], orient="row")
    options = SplitOptions(holdout=True, keep=1, target_share=1, relevant_from=8)
    split(save(events), tmp_path / "contest", options)
    labels = relabel(
        tmp_path / "contest", save(events.with_columns(pl.col("rating").replace(8, 9)))
    )
    assert pl.concat(labels.values())["rating"].to_list() == [9] * 20


def test_the_original_log_gives_the_original_labels_after_a_correction(save, tmp_path):
    """Each user has one pair twice. The release does not show which of the two was hidden."""
    rows = [(user, 7, quantity) for user in range(40) for quantity in (0, 1)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "quantity"], orient="row")
    options = SplitOptions(holdout=True, label_where="quantity > 0")
    split(save(events), out := tmp_path / "contest", options)
    original = read_labels(out)
    replace_labels(out, relabel(out, save(events.with_columns(quantity=1))))
    assert pl.concat(read_labels(out).values()).height == 40 > sum(map(len, original.values()))
    again = relabel(out, save(events))
    assert all(again[board].equals(original[board]) for board in original)
