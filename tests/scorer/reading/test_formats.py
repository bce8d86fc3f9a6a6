import gzip
import os
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.formats import FORMATS
from kion_kit.parsing.formats.unpack import kind_of
from kion_kit.submission import write_submission
from kion_scorer import Checker
from kion_scorer.reading import text
from kion_scorer.reading.parquet_pages import repeated_text_bytes
from tests.scorer.contest import lists_frame, random_contest, roster

ID_STYLES = {
    "integers": lambda number: number * 37,
    "long integers": lambda number: number * 10**14 + 7,
    "leading zeros": lambda number: f"{number:07}",
    "text": lambda number: f"ид-{number}x",
}
LISTS = {3: [10, 20, 30], 11: [30, 10, 40]}
CHECKER = Checker(roster([3, 11], [10, 20, 30, 40], k=3))
EXPECTED = [[0, 1, 2], [2, 0, 3]]


@pytest.mark.parametrize("style", ID_STYLES)
def test_every_format_gives_the_same_matrix_across_chunks(style, tmp_path, monkeypatch):
    monkeypatch.setattr("kion_kit.parsing.formats.table_start.HEAD_BYTES", 700)
    monkeypatch.setattr(text, "CHUNK_BYTES", 900)
    monkeypatch.setattr(text, "_TABLE_CHUNK_BYTES", 4000)
    name = ID_STYLES[style]
    lists, _ = random_contest(0, users=60, items=40, k=12, short=True)
    frame = lists_frame({user: [name(item) for item in lists[user]] for user in lists})
    checker = Checker(roster(range(60), [name(item) for item in range(43)], k=12))
    expected = checker.check(frame)
    ids = checker.items.ids.to_list()
    decoded = [[ids[code] for code in row if code >= 0] for row in expected.items]
    assert decoded == frame["item_id"].to_list()
    for format_name, write in FORMATS.items():
        (tmp_path / "file").write_bytes(write(frame))
        assert checker.check(tmp_path / "file").fingerprint == expected.fingerprint, format_name


@pytest.mark.parametrize(
    "content",
    [
        'user_id,item_id\n11,"[30, 10, 40]"\n3,"[10, 20, 30]"',
        '\ufeff User ID ; ITEM_ID\r\n3;[10, 20, 30]\r\n;\r\n\r\n11;"[30,10,40]"\r\n',
        'My best model\n\nuser_id,item_id\n3,"[10, 20, 30]"\n,\n11,"[30, 10, 40]"\n',
        '3,"[10, 20, 30]"\n11,"[30, 10, 40]"\n',
        "user_id,item_id\n3,[10, 20, 30]\n11,[30, 10, 40]\n",
        "user_id\titem_id\n3.0\t[10. 20. 30.]\n11.00\t(30, 10, 40,)\n",
        'user_id,item_id\n3,"[tensor(10), tensor(20), tensor(30)]"\n11,"array([30, 10, 40])"\n',
        'item_id,user_id,model\n"[10, 20, 30]",3,als\n"[np.int64(30), 10, 40]",11,als\n',
        'user_id,item_id,score\n3,"[10, 20, 30]","[.3, .2, .1]"\n11,"[30, 10, 40]","[3, 2, 1]"\n',
        "customer_id,prediction\n3,10 20 30\n11,030 10 40\n",
        "user_id,0,1,2\n3,10,20,30\n11,30.0,10,40",
        "user_id,rec_10,rec_2,rec_1,score_1\n3,30,20,10,0.5\n11,40,10,30,0.5\n",
        "user_id,item_id,rank\n3,30,9\n11,30,0\n3,10,1\n11,10,1\n\n3,20,5\n11,40,2\n",
        "user_id;item_id;score\n3;30;0,1\n3;20;0,5\n3;10;0,5\n11;30;1e3\n11;10;-1\n11;40;-inf\n",
        "team_info,a,b\n3, spotify:track:10, spotify:track:20, 30\n# c\n11,30,10,40\n",
    ],
)
def test_files_as_people_save_them(content, tmp_path):
    (tmp_path / "file").write_bytes(content.encode())
    assert CHECKER.check(tmp_path / "file").items.tolist() == EXPECTED


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("style", ID_STYLES)
def test_bare_cr_line_ends_read_as_lf(style, pack, tmp_path):
    name, users = ID_STYLES[style], range(12_000)
    checker = Checker(roster(users, [name(item) for item in range(9)], k=3))
    frame = lists_frame({user: [name((user + n) % 9) for n in range(3)] for user in users})
    expected = checker.check(frame).fingerprint
    for format_name, write in FORMATS.items():
        if kind_of((content := write(frame))[:4]) == "text":
            (tmp_path / "file").write_bytes(pack(re.sub(rb"\r?\n", b"\r", content)))
            assert checker.check(tmp_path / "file").fingerprint == expected, format_name


def test_a_file_may_be_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(b"user_id,item_id\r3,10 20 30\r11,30 10 40\r")
        assert CHECKER.check(f"/dev/fd/{reading}").items.tolist() == EXPECTED


def test_a_cr_inside_quotes_is_part_of_the_id(tmp_path):
    (tmp_path / "file").write_bytes(b'user_id,item_id,rank\n1,"a\rb",1\n')
    assert Checker(roster([1], ["a\rb"], k=1)).check(tmp_path / "file").items.tolist() == [[0]]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"user_id": list(LISTS), "item_id": list(LISTS.values())}),
        pd.DataFrame({"user_id": [3.0, 11.0], "item_id": list(np.array(list(LISTS.values())))}),
        pd.DataFrame({"Id": ["3", "11"], "Predicted": [str(each) for each in LISTS.values()]}),
        pd.DataFrame(LISTS.values(), index=pd.Index(LISTS, name="user_id")),
        pd.Series(LISTS, name="item_id").rename_axis("user_id"),
        pl.DataFrame({"user_id": list(LISTS), "item_id": np.array(list(LISTS.values()), "u2")}),
        lists_frame(LISTS).cast({"item_id": pl.List(pl.String)}),
    ],
)
def test_frames_and_their_parquet(frame, tmp_path):
    assert CHECKER.check(frame).items.tolist() == EXPECTED
    if isinstance(frame, pl.DataFrame):
        frame.write_parquet(tmp_path / "file")
    else:
        pd.DataFrame(frame).rename(columns=str).to_parquet(tmp_path / "file", index=True)
    assert CHECKER.check(tmp_path / "file").items.tolist() == EXPECTED


def test_ids_with_punctuation_survive_the_kits_writer_and_pandas(tmp_path):
    titles = sorted(["Up, Again", "It's [On]", '12" Mix', "two words", "a\\b", "Ёж", "f(x)", "7"])
    lists = {"first user": titles, "second, user": titles[::-1]}
    checker = Checker(roster(list(lists), titles, k=8))
    write_submission(lists_frame(lists), tmp_path / "kit.csv")
    frame = pd.DataFrame({"user_id": list(lists), "item_id": list(lists.values())})
    frame.to_csv(tmp_path / "pandas.csv")
    frame.assign(item_id=frame["item_id"].map(np.array)).to_csv(tmp_path / "numpy.csv")
    for file in tmp_path.iterdir():
        assert checker.check(file).items.tolist() == [[*range(8)], [*range(7, -1, -1)]], file


@pytest.mark.parametrize(
    "cell",
    [
        "85123A BANK CHARGES 22423",
        '"[85123A, BANK CHARGES, 22423.0]"',
        "[85123A 'BANK CHARGES' 22423]",
    ],
)
def test_one_id_with_a_space_leaves_space_separated_lists_readable(cell, tmp_path):
    (tmp_path / "file").write_text(f"user_id,item_id\n1,{cell}\n")
    checker = Checker(roster([1], ["22423", "85123A", "BANK", "BANK CHARGES"], k=3))
    assert checker.check(tmp_path / "file").items.tolist() == [[1, 3, 0]]


def test_a_pandas_frame_may_mix_integers_and_text():
    frame = pd.DataFrame({"user_id": [3, "11"], "item_id": [[10, "20", 30], [30, 10, 40]]})
    assert CHECKER.check(frame).items.tolist() == EXPECTED


@pytest.mark.parametrize("content", ["user_id,item_id\nx^,a\n", "user_id,item_id,rank\nx^,a,1\n"])
def test_rows_that_start_like_a_zlib_stream_are_still_text(content, tmp_path):
    (tmp_path / "file").write_text(content)
    assert Checker(roster(["x^"], ["a"], k=1)).check(tmp_path / "file").items.tolist() == [[0]]


def test_a_retyped_id_matches_only_where_one_id_can_be_meant():
    checker = Checker(roster([1], ["0054890", "007", "07", "142", "14281"], k=3))
    submission = checker.check(lists_frame({1: ["54890.0", "7", "142"]}))
    assert submission.items.tolist() == [[0, 5, 3]]
    assert submission.unknown_items.to_list() == ["7"]


def test_equal_scores_go_by_item_id_whatever_the_row_order():
    rows = pl.DataFrame({"user_id": 1, "item_id": [100, 15, 9, 20], "score": 0.5})
    checker = Checker(roster([1], [9, 20, 100], k=4))
    assert checker.check(rows).items.tolist() == [[0, 3, 1, 2]]
    assert checker.check(rows.reverse()).fingerprint == checker.check(rows).fingerprint


@pytest.mark.parametrize(
    "content",
    [
        "ncodpers,added_products\n3,10 20 30\n11,30 10 40\n",
        'Зритель;Фильмы\r\n3;"[10, 20, 30]"\r\n11;"[30, 10, 40]"\r\n',
        ",session_id,aids\n0,3,10 20 30\n1,11,30 10 40\n",
        "item_id,visitorid\n10 20 30,3\n30 10 40,11\n",
        "visitorid,item_1,item_2,item_3\n3,10,20,30\n11,30,10,40\n",
        "msno,song,rank\n3,10,1\n3,20,2\n3,30,3\n11,30,1\n11,10,2\n11,40,3\n",
    ],
)
def test_the_logs_own_column_names_are_read_and_the_guess_is_shown(content, tmp_path):
    (tmp_path / "file").write_bytes(content.encode())
    submission = CHECKER.check(tmp_path / "file")
    assert submission.items.tolist() == EXPECTED
    assert "was read as user_id" in submission.notices[0]


def test_a_frame_may_have_the_logs_own_column_names():
    frame = lists_frame(LISTS).rename({"user_id": "ncodpers", "item_id": "added"})
    for each in (frame, frame.to_pandas(), frame.to_pandas().set_index("ncodpers")):
        assert CHECKER.check(each).items.tolist() == EXPECTED


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
@pytest.mark.parametrize(
    ("text", "integers"),
    [
        ("DELTA_LENGTH_BYTE_ARRAY", "DELTA_BINARY_PACKED"),
        ("DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"),
    ],
)
def test_parquet_in_every_standard_encoding(text, integers, codec, version, tmp_path):
    items = [f"item-{number**2}" for number in range(50)]
    lists = lists_frame({user: items[user % 47 :][:3] for user in range(400)})
    checker = Checker(roster(range(400), items, k=3))
    long = lists.explode("item_id").with_columns(rank=pl.int_range(pl.len()))
    for frame in (lists, long, lists.with_columns(pl.col("item_id").list.join(" "))):
        item_column = "item_id.list.element" if frame is lists else "item_id"
        pq.write_table(
            frame.to_arrow(),
            tmp_path / "file",
            row_group_size=300,
            compression=codec,
            data_page_version=version,
            use_dictionary=False,
            column_encoding={"user_id": integers, item_column: text},
        )
        assert text in pq.read_metadata(tmp_path / "file").row_group(0).column(1).encodings
        assert checker.check(tmp_path / "file").fingerprint == checker.check(lists).fingerprint


@pytest.mark.parametrize("dictionary", [False, True])
def test_the_repeated_text_of_a_parquet_column_is_measured(dictionary, tmp_path):
    words = [f"{'a' * (number % 37)}{number % 11}" for number in range(1000)]
    encoding = {} if dictionary else {"column_encoding": "DELTA_BYTE_ARRAY"}
    pq.write_table(pa.table({"a": words}), tmp_path / "file", use_dictionary=dictionary, **encoding)
    footer, content = pq.read_metadata(tmp_path / "file"), (tmp_path / "file").read_bytes()
    chunk = footer.row_group(0).column(0)
    prefixes = sum(b.startswith(a[: n + 1]) for a, b in pairwise(words) for n in range(len(a)))
    expected = 1000 * max(map(len, words)) if dictionary else prefixes
    assert repeated_text_bytes(content, chunk, footer.schema.column(0)) == expected
