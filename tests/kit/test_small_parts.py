import csv
import gzip
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kion_kit import write_submission
from kion_kit.ids import UNKNOWN, IdIndex, distinct_ids, typed_ids
from kion_kit.parsing.formats.unpack import TooLarge, chunks
from kion_kit.splitting.publishing import _stable_order
from kion_kit.support.spreadsheet import write_csv

INTEGERS = st.integers(-3, 20) | st.integers(-(2**62), 2**62)


@given(st.lists(st.text("0123+- .", max_size=3)))
def test_typing_ids_loses_nothing(ids):
    assert typed_ids(pl.Series(ids, dtype=pl.String)).cast(pl.String).to_list() == ids


@given(st.lists(INTEGERS, unique=True), st.lists(INTEGERS))
def test_codes_are_positions(ids, values):
    index, column = IdIndex(pl.Series(ids, dtype=pl.Int64)), pl.Series(values, dtype=pl.Int64)
    expected = [ids.index(value) if value in ids else UNKNOWN for value in values]
    assert index.codes(column).tolist() == index.codes(column.cast(pl.String)).tolist() == expected
    assert distinct_ids(column).to_list() == sorted(set(values))


def test_a_retyped_id_matches_where_only_one_can_be_meant():
    index = IdIndex(pl.Series(["0054890", "07", "007", "85123A"]))
    values = pl.Series(["54890", "54890.0", "7", "007", "85123a", "5489"])
    assert index.codes(values).tolist() == [0, 0, UNKNOWN, 2, UNKNOWN, UNKNOWN]


@given(st.lists(st.tuples(st.integers(0, 3), INTEGERS, st.integers(0, 2**40)), min_size=1))
def test_the_fast_sort_is_a_stable_sort(rows):
    keys = list(np.array(rows).T)
    assert _stable_order(keys).tolist() == np.lexsort(keys[::-1]).tolist()


def test_submissions_are_spelled_as_kions(tmp_path):
    path = tmp_path / "submission.csv"
    frame = pl.DataFrame({"user_id": [3], "item_id": [[9728, 15297]]})
    for each in (frame, frame.to_pandas()):
        write_submission(each, path)
        assert path.read_text() == 'user_id,item_id\n3,"[9728, 15297]"\n'
    write_submission(pl.DataFrame({"user_id": ["u"], "item_id": [["0054890", "a, b"]]}), path)
    assert pl.read_csv(path)["item_id"].item() == '[0054890, "a, b"]'


def test_no_exported_text_starts_a_formula():
    texts = ["=1+1", "+1", "-1", "@x", " =1", "\tx", "Команда", "a-b"]
    buffer = io.BytesIO()
    write_csv(pl.DataFrame({"=name": texts, "change": -1}), buffer)
    header, *rows = csv.reader(io.StringIO(buffer.getvalue().decode()))
    assert header == ["'=name", "change"]
    assert rows == [[f"'{text}", "-1"] for text in texts[:6]] + [[text, "-1"] for text in texts[6:]]


def test_the_size_limit_holds_after_unpacking():
    packed = gzip.compress(b"0" * 5000)
    assert b"".join(chunks(gzip.GzipFile(fileobj=io.BytesIO(packed)), 5000)) == b"0" * 5000
    with pytest.raises(TooLarge):
        list(chunks(gzip.GzipFile(fileobj=io.BytesIO(packed)), 4999))
