"""The scorer and `write_submission` take the same tables, and read them alike."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.formats import FORMATS
from kion_kit import KionError, write_submission
from kion_scorer import Checker, Evaluator, SubmissionError
from tests.scorer.contest import labels_frame, lists_frame, roster

LISTS = lists_frame({3: [10, 20, 30], 11: [30, 9]})
LONG = LISTS.explode("item_id").with_columns(rank=pl.Series([1, 2, 3, 1, 2])).reverse()
WIDE = pl.DataFrame(
    {"user_id": [3, 11], "item_2": [20, 9], "item_1": [10, 30], "item_3": [30, None]}
)
FRAMES = {
    "lists": LISTS,
    "padded floats": lists_frame({3: [10.0, 20.0, 30.0], 11: [30.0, 9.0, np.nan]}),
    "text lists": pl.DataFrame({"Id": [3, 11], "Predicted": ["[10, 20, 30]", "[30, 9]"]}),
    "ranks": LONG,
    "scores": LONG.select("user_id", "item_id", score=1 / pl.col("rank")),
    "categories": LONG.with_columns(pl.col("item_id").cast(pl.String).cast(pl.Categorical)),
    "wide": WIDE,
}
LIBRARIES = {
    "polars": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "pandas": pl.DataFrame.to_pandas,
    "pandas index": lambda frame: frame.to_pandas().set_index(frame.columns[0]),
}
WRITTEN = 'user_id,item_id\n3,"[10, 20, 30]"\n11,"[30, 9]"\n'
EVALUATOR = Evaluator(
    roster([3, 11], [9, 10, 20, 30], k=3), {"public": labels_frame({3: {20: 1}, 11: {30: 1}})}
)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("shape", FRAMES)
def test_every_function_takes_every_frame(shape, library, tmp_path):
    frame = LIBRARIES[library](FRAMES[shape])
    write_submission(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == WRITTEN
    assert EVALUATOR.score(frame)["public"]["all"]["map@3"] == 0.75
    assert EVALUATOR.estimate(frame).value == 0.75
    assert EVALUATOR.lead_values(frame).tolist() == [0.5, 1]
    assert EVALUATOR.per_user(frame)["map@3"].to_list() == [0.5, 1]
    assert EVALUATOR.by_depth(frame, depths=[1, 3])["map"].to_list() == [0.5, 0.75]


@pytest.mark.parametrize("name", ["kion", "gzip", "wide", "long-shuffled", "parquet-long"])
def test_a_file_is_rewritten_in_kions_format(name, tmp_path):
    (tmp_path / "in").write_bytes(FORMATS[name](LISTS))
    write_submission(tmp_path / "in", tmp_path / "out.csv")
    assert sorted((tmp_path / "out.csv").read_text().splitlines()) == sorted(WRITTEN.splitlines())


@given(
    scores=st.dictionaries(
        st.tuples(st.integers(0, 2), st.integers(5, 14)), st.integers(0, 2), min_size=1
    ),
    name=st.sampled_from([int, "i{}".format, "a, {}".format]),
)
def test_a_long_frame_is_written_in_the_order_that_is_scored(scores, name, tmp_path_factory):
    rows = [(user, name(item), score) for (user, item), score in scores.items()]
    frame = pl.DataFrame(rows, ["user_id", "item_id", "score"], orient="row")
    checker = Checker(roster(range(3), [name(item) for item in range(5, 15)]))
    write_submission(frame, path := tmp_path_factory.getbasetemp() / "long.csv")
    assert checker.check(path, True).fingerprint == checker.check(frame, True).fingerprint


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({3: [10]}, "pandas or Polars DataFrame, not dict"),
        (np.ones((2, 3)), "not ndarray"),
        (LONG.drop("rank"), "add a rank or a score column"),
        (LONG.drop("user_id"), "Cannot tell the users and the items"),
        (pd.DataFrame(np.ones((2, 3))), "Cannot tell the users and the items"),
        (LONG.with_columns(rank=np.nan), "No number for a rank"),
        (LONG.with_columns(item_id=None), "No item in"),
        (LISTS.with_columns(user_id=None), "No user in"),
        (LISTS.with_columns(item_id=pl.lit([[1]])), "Ids must be integers or text"),
        (LISTS.rename({"user_id": "model"}).with_columns(model=pl.lit("als")), "user_id"),
    ],
)
def test_a_wrong_frame_gets_a_clear_error_and_no_file(frame, message, tmp_path):
    with pytest.raises(SubmissionError, match=message):
        EVALUATOR.score(frame)
    with pytest.raises(KionError, match=message):
        write_submission(frame, tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())
