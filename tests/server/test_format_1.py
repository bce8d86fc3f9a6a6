import shutil
from pathlib import Path

import pytest

from kion_kit.hidden import read_key
from kion_kit.release import Release
from tests.server.helpers import PASSWORD

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1" / "contest"
PUBLIC = [("Красные", 0.6), ("blue", 0.6), ("popular", 0.1)]
PRIVATE = [
    ("Красные", pytest.approx(0.3963156587421293)),
    ("blue", pytest.approx(0.3311589635854342)),
    ("popular", pytest.approx(0.05883824726471785)),
]


def test_a_competition_of_format_1_still_opens_scores_and_signs_in(open_site, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "contest")
    assert Release.load(folder).targets.is_in(read_key(folder).users["user_id"].implode()).all()
    site = open_site(folder)
    site.wait(hours=1)
    for _ in ("as stored", "scored again"):
        assert site.visitor.board("public", "team", "score") == PUBLIC
        assert site.visitor.board("private", "team", "score") == PRIVATE
        assert site.visitor.board("sandbox") == ["blue"]
        assert site.visitor.json("/api/leaderboard?board=private")["revision"] == 2
        site.organiser.rescore()


def test_its_passwords_work_and_its_predictions_are_known_again(open_site, tmp_path):
    site = open_site(shutil.copytree(FIXTURE, tmp_path / "contest"))
    member = site.browser()
    member.fill("/signin", name="member", password=PASSWORD)
    # The clock stands before the deadline, where the first entry was sent.
    again = member.upload(member.get("/api/submissions/2/file").content)
    assert (again.status_code, again.json()["id"], again.json()["picked"]) == (200, 2, True)
