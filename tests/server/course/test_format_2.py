import shutil

import pytest

from kion_server.organiser import restore
from tests.server.helpers import FORMAT_1, PASSWORD

FORMAT_2 = FORMAT_1.parents[1] / "format-2" / "course"
PRIVATE = [("ann", 0.697436), ("cy", 0.516667), ("popular", 0.301282)]


def test_a_course_of_format_2_still_restores_grades_and_signs_in(open_term, database_url, tmp_path):
    backup = shutil.make_archive(tmp_path / "backup", "zip", FORMAT_2)
    restore(tmp_path / backup, tmp_path / "course", database_url, "test")
    term = open_term(tmp_path / "course", database_url)
    term.wait(days=3)
    hw1, bo, assistant = term["hw1"], term.browser(), term.browser()
    for _ in ("as stored", "scored again"):
        expected = [(team, pytest.approx(score, abs=1e-6)) for team, score in PRIVATE]
        assert hw1.visitor.board("private", "team", "score") == expected
        hw1.organiser.rescore()
    assert term.organiser.table("grades")["name", "account", "hw1"].rows() == [
        ("Анна Ли", "ann", 6),
        ("Bo Wu", "bo", 6),
        ("Cy Oh", "cy", 4),
        ("Di Ng", None, 0),
    ]
    assert hw1.organiser.table("teams")["extended_until"][-1] == "2030-05-03 00:00:00+00:00"
    bo.fill("/signin", name="bo", password=PASSWORD)
    assistant.fill("/signin", name="vera", password=PASSWORD)
    assert bo.get("/hw1/code/file").content == b"print('popular')\n"
    assert [each.get("/hw2/").status_code for each in (bo, assistant)] == [404, 200]
    term.join("di", term.code_of("Di Ng"))
