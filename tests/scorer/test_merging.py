import gzip

import polars as pl
import pytest

from kion_kit import KionError
from kion_kit.split import SplitOptions, split
from kion_scorer import merge_submissions

FIRST = 'user_id,item_id\n1,"[10, 20, 30]"\n2,"[9, 10]"\n'
SECOND = pl.DataFrame({"user_id": [2, 1], "item_id": [[7], [40, 30, 50]]})
MERGED = [(1, [30, 10, 40]), (2, [9, 7, 10])]


@pytest.fixture
def save(tmp_path):
    def write(content, name="a.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "content",
    [
        FIRST,
        gzip.compress(FIRST.encode()),
        "1,10 20 30\n2,9 10\n",
        "Id,Predicted\n2,9 10\n1,10 20 30\n",
        "user_id,item_id\n1,[10, 20, 30]\n2,[9, 10]\n",
        'user_id,item_id\n1.0,"[np.int64(10), np.int64(20), np.int64(30)]"\n2.0,"[9.0, 10.0]"\n',
        "user_id;item_1;item_2;item_3\n1;10;20;30.0\n2;9;10;\n",
        "user_id,item_id,score\n1,30,0.1\n2,10,1\n1,10,0.9\n2,9,1\n1,20,0.5\n",
        "team_info,us,us@example.org\n1, 10, 20, 30\n2, 9, 10\n",
    ],
)
def test_agreement_wins_and_ties_go_to_the_first_file_in_every_format(save, content):
    assert merge_submissions([save(content), SECOND]).rows() == MERGED


def test_weights_and_k(save):
    merged = merge_submissions([save(FIRST), SECOND], weights=[1, 2], k=4)
    assert merged.rows() == [(1, [30, 40, 50, 10]), (2, [7, 9, 10])]


def test_text_ids_empty_lists_missing_users_and_repeats(save):
    first = save('user_id,item_id\nann,"[007, 007, b]"\nbob,[]\nTotal\n')
    second = save("user_id,item_id\nann,b\nbob,\neve,c\n", "b.csv")
    merged = merge_submissions([first, second])
    assert merged.rows() == [("ann", ["b", "007"]), ("bob", []), ("eve", ["c"])]


def test_ids_with_spaces_need_the_release(save, tmp_path):
    films = ["Toy Story", "Heat", "Blade Runner"]
    log = pl.DataFrame({"user_id": sorted([1, 2] * 3), "item_id": films * 2})
    log = pl.concat([log, pl.DataFrame({"user_id": 3, "item_id": films})], how="vertical_relaxed")
    split(log, tmp_path / "contest", SplitOptions(leave_last=1, keep_ids=True, k=2))
    files = [
        save('user_id,item_id\n1,"[Heat, Toy Story]"\n'),
        save('user_id,item_id\n1,"[Blade Runner, Toy Story]"\n', "b.csv"),
    ]
    with pytest.raises(KionError, match=r"a\.csv: .*--release"):
        merge_submissions(files)
    merged = merge_submissions(files, release=tmp_path / "contest")
    assert merged.rows() == [(1, ["Toy Story", "Heat"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user_id,item_id\n1,10\n1,20\n", "several lists"),
        ("user_id,item_id\n8,10\n", "none of the first submission's users"),
        ('user_id,item_id\n1,"[10, 20]"\n2,"[10, ', "cut off"),
        ("", "is empty"),
        (f"user_id,item_id\n1,{' '.join(map(str, range(501)))}\n", "more than 500"),
    ],
)
def test_a_faulty_file_is_refused_by_name(save, content, message):
    with pytest.raises(KionError, match=rf"a\.csv.*({message})"):
        merge_submissions([SECOND, save(content)])


def test_the_command(kion, save, tmp_path):
    SECOND.write_parquet(second := tmp_path / "b.parquet")
    command = ("merge", save(FIRST), second, "--out", out := tmp_path / "merged.csv")
    for wrong, code in (("1", 1), ("1,0", 1), ("1,nan", 1), ("heavy", 2)):
        assert kion(*command, "--weights", wrong).returncode == code
    assert kion(*command[:-1], second).returncode == 2
    assert not out.exists()
    assert kion(*command, "--weights", "2,1", "--k", 2).returncode == 0
    assert out.read_text() == 'user_id,item_id\n1,"[30, 10]"\n2,"[9, 10]"\n'
