import gzip
import io
import struct
import zipfile

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.fuzz_submissions import fuzz
from kion_scorer import Checker, SubmissionError, TooLargeError
from tests.scorer.contest import lists_frame, roster

CHECKER = Checker(roster([1, 2, 3], range(10, 20), k=3))
HEAD = 'user_id,item_id\n1,"[10, 11, 12]"\n2,"[10, 11, 12]"\n'
LONG = "user_id,item_id,score\n1,10,1\n1,11,1\n2,10,1\n2,11,1\n"


@pytest.fixture
def check(tmp_path):
    def check(content, lenient=False, checker=CHECKER):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return checker.check(tmp_path / "file", lenient)

    return check


def zipped(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, compression="zstd", **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            HEAD + '3,"[10, 11, 10.0]"\n',
            "1 list with an item twice: line 4 (user 3, item 10). Keep",
        ),
        (HEAD + '3,"[99, 99]"\n', "line 4 (user 3, item 99)"),
        (HEAD + '3,10\n\n2,"[10]"\n', "1 row for a user listed before: line 6 (user 2). Keep"),
        (HEAD, "1 target user missing: 3. List"),
        (HEAD + "3,10\n\x1b,10\n", "not a target: line 5 (user \\x1b)"),
        (
            HEAD + '3,"[10 11\n 12]"\n4,10\n',
            "1 row for a user who is not a target: line 6 (user 4)",
        ),
        (HEAD + '3,"[10, 11, 12, 13]"\n', "1 list with more than 3 items: line 4 (user 3). Keep"),
        (HEAD + '3,"[10, 11, 1', "cut off: its last row, at line 4"),
        (HEAD + "3,[10, 11, 12\n", "cut off"),
        (HEAD + "3", "cut off"),
        ("user_id,item_id\n1,10 11 12\n2,10 11 12\n3,10 1", "cut off"),
        (LONG + "3,10,1", "cut off"),
        (HEAD.replace('12]"', "12]", 1) + '3,"[10]"\n', "A quote on line 2 is never closed"),
        (HEAD + ",3 11\n", "No user in 1 row: line 4"),
        ("user_id,item_id\n1,10\n1,11\n2,10\n3,10\n", "add a rank or a score column"),
        (LONG + "3,10,nan\n", "No number for a score in 1 row: line 6"),
        (LONG + "3,,1\n", "No item in 1 row: line 6"),
        (LONG + "3,10,0,5\n", "Line 6 has more cells"),
        (LONG + "3,10,1\n1,10,0\n", "item twice: line 2 (user 1, item 10)"),
        ("user_id,a1,a2\n1,10,11\n2,10,11,12\n3,10\n", "Line 3 has more cells"),
        ("a,b,c\n1,10,5\n", "Cannot tell the users and the items from the columns: 'a, b, c'"),
        ("what,who\n10,1\n11,2\n12,3\n", "The column 'what' was read as user_id"),
        ("u9,10 11\n1,10\n2,10\n3,10\n", "not a target: line 1 (user u9)"),
        ("1,10,1\n2,10,1\n3,10,1\n", "Cannot tell"),
        ("user_id,item_id\n", "no rows"),
        ("", "empty"),
        (HEAD.encode("utf-16"), "not UTF-8"),
        (HEAD.encode() + b"3,\xff\n", "not UTF-8"),
        (gzip.compress(HEAD.encode())[:-9], "damaged, cut off"),
        (zipped({"a.csv": HEAD, "b.csv": HEAD}), "has 2 files: a.csv b.csv"),
        (zipped({"a.zip": zipped({"a.csv": HEAD})}), "another archive"),
        (zipped({"a.csv": HEAD}, zipfile.ZIP_BZIP2), "Deflate"),
        (zipped({"[Content_Types].xml": "", "xl/book.xml": ""}), "Save it as CSV"),
        (parquet({"user_id": [1], "item_id": [[10]]})[:-20], "Parquet file is damaged"),
        (parquet({"user_id": [1], "item_id": [[[10]]]}), "Use numbers or text"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_refusal_names_the_cause_and_no_path(check, content, message, tmp_path):
    with pytest.raises(SubmissionError) as refusal:
        check(content)
    assert message in str(refusal.value)
    assert str(tmp_path) not in str(refusal.value)


def test_a_refusal_counts_every_fault_and_shows_the_first_few():
    frame = lists_frame({user: [10, 10] for user in range(2, 1002)})
    with pytest.raises(SubmissionError) as refusal:
        CHECKER.check(frame)
    unknown, repeats, missing = str(refusal.value).splitlines()
    assert unknown.startswith("998 rows") and unknown.count("row ") == 5
    assert repeats.startswith("1,000 lists")
    assert missing.startswith("1 target user")


@pytest.mark.parametrize(
    ("last_row", "notice"),
    [
        ('3,"[10, 11]"', "1 list with fewer than 3 items: line 4 (user 3)"),
        ("3,[]\n", "1 list with fewer than 3 items"),
        ('3,"[10, 11, 99]"\n', "1 item not in the release, in 1 place: 99."),
    ],
)
def test_what_can_be_scored_gets_a_notice(check, last_row, notice):
    (found,) = check(HEAD + last_row).notices
    assert found.startswith(notice)


def test_lenient_forgives_missing_users_and_repeats_alone(check):
    submission = check('user_id,item_id\n2,"[10, 10, 11]"\n', lenient=True)
    assert submission.items.tolist() == [[-1, -1, -1], [0, -1, 1], [-1, -1, -1]]
    assert len(submission.notices) == 2
    with pytest.raises(SubmissionError, match="not a target"):
        check(HEAD + "4,10\n", lenient=True)


@pytest.mark.parametrize("personal", [False, True])
def test_internal_indices_are_told_from_popular_items(personal):
    random = np.random.default_rng(0)
    ids = random.permutation(2000)
    checker = Checker(roster(range(200), ids))
    places = np.array([random.permutation(400 if personal else 10)[:10] for _ in range(200)])

    def suspect(items):
        frame = pl.DataFrame({"user_id": range(200), "item_id": items})
        return checker.check(frame).looks_like_indices

    assert suspect(places)
    assert not suspect(ids[places])


def test_fingerprints_tell_order_and_unknown_items_apart():
    lists = ([10, 11], [11, 10], [10, 98], [10, 99], [10])
    prints = {
        CHECKER.check(lists_frame(dict.fromkeys([1, 2, 3], each))).fingerprint for each in lists
    }
    assert len(prints) == len(lists)


def understated(content):
    """The same Parquet file, with a footer that calls each large column small."""
    length = struct.unpack("<I", content[-8:-4])[0]
    footer = content[-8 - length :]
    size = pq.read_metadata(io.BytesIO(content)).row_group(0).column(1).total_uncompressed_size
    varint = bytes((2 * size >> shift) & 0x7F | 0x80 * (shift < 21) for shift in (0, 7, 14, 21))
    assert varint in footer
    return content[: -8 - length] + footer.replace(varint, b"\x80\x81\x80\x00")


def repeated_text(size, rows):
    items = pa.DictionaryArray.from_arrays(np.zeros(rows, "i4"), ["x" * size])
    return parquet({"user_id": np.ones(rows, "i1"), "item_id": items}, store_schema=False)


def shared_prefixes(nested, **options):
    """A few kilobytes that stand for 20 MB: each value repeats the one before it."""
    items = ["x" * 100_000] * 200
    columns = (
        {"user_id": [1], "item_id": [items]} if nested else {"user_id": [1] * 200, "item_id": items}
    )
    encoding = {"item_id.list.element" if nested else "item_id": "DELTA_BYTE_ARRAY"}
    return parquet(columns, use_dictionary=False, column_encoding=encoding, **options)


BOMBS = {
    "one giant line": lambda: gzip.compress(b"1" * 30_000_000, 1),
    "a giant row": lambda: HEAD.encode() + b"3," + b"1 " * 1_000_000,
    "a million columns": lambda: b"user_id," + b",".join(b"%d" % n for n in range(1_000_000)),
    "empty lines": lambda: gzip.compress(HEAD.encode() + b"\n" * 10_000_000, 1),
    "empty wide rows": lambda: (
        b"user_id," + b",".join(b"%d" % n for n in range(900)) + b"\n" * 10**6
    ),
    "spaces": lambda: gzip.compress(HEAD.encode() + (b" " * 50_000 + b"\n") * 500, 1),
    "a large zip member": lambda: zipped({"a.csv": b"0" * 20_000_000}),
    "endless gzip parts": lambda: gzip.compress(b"") * 100_000,
    "parquet rows": lambda: parquet(
        {"user_id": np.ones(10**6, "i1"), "item_id": np.ones(10**6, "i1")}
    ),
    "a parquet cell": lambda: parquet({"user_id": [1], "item_id": ["1 " * 1_000_000]}),
    "a parquet dictionary": lambda: repeated_text(500_000, 50_000),
    "parquet prefixes": lambda: shared_prefixes(nested=False),
    "parquet prefixes in one list": lambda: shared_prefixes(nested=True),
    "a parquet footer that lies": lambda: understated(
        parquet({"user_id": [1], "item_id": [" " * 30_000_000]}, write_statistics=False)
    ),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_bombs_are_too_large(check, bomb):
    with pytest.raises(TooLargeError):
        check(BOMBS[bomb]())


def test_a_parquet_page_is_measured_before_it_is_unpacked(check, monkeypatch):
    content = BOMBS["a parquet footer that lies"]()
    monkeypatch.delattr(pq, "ParquetFile")
    with pytest.raises(TooLargeError):
        check(content)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("nested", [False, True])
def test_shared_prefixes_are_measured_before_they_are_expanded(check, monkeypatch, nested, version):
    content = shared_prefixes(nested, data_page_version=version)
    monkeypatch.delattr(pq, "ParquetFile")
    with pytest.raises(TooLargeError):
        check(content)


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("cell", ["[]", "", "nan", "None", '"[nan, nan2]"', "0 1 2"])
def test_a_file_with_no_known_item_is_refused(check, cell, lenient):
    with pytest.raises(SubmissionError, match=r"no known item.*such as 10, 11, 12"):
        check(f"user_id,item_id\n1,{cell}\n2,{cell}\n3,{cell}\n", lenient)


def test_a_stored_file_with_no_known_item_is_still_read():
    frame = lists_frame({1: [], 2: [], 3: []})
    assert CHECKER.check(frame, stored=True).items.tolist() == [[-1] * 3] * 3


def test_reading_stops_once_there_are_too_many_items_and_still_names_the_fault(check):
    with pytest.raises(SubmissionError, match=r"more than 3 items[\s\S]*Reading stopped at line"):
        check(HEAD + "3,10 11 12 13\n" * 500_000)


def test_damaged_files_are_read_or_refused(tmp_path):
    outcome = fuzz(seed=0, folder=tmp_path, cases=400)
    assert not outcome["failed"]
    assert outcome["read"] and outcome["refused"]
