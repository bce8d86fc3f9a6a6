import threading
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

import polars as pl
import pytest

from kion_kit.errors import KionError
from kion_scorer import Scorer
from kion_scorer.significance import paired
from kion_server import submitting
from kion_server.boards import results
from kion_server.entries import scoring
from kion_server.organiser import Organiser


def test_the_reveal_ranks_finals_with_moves_intervals_and_ties(site, tmp_path):
    lucky, steady, twin = (site.team(name) for name in ("lucky", "steady", "twin"))
    site.enter(lucky, 0.1, 1.0)  # The best of all in private, but not a final.
    site.enter(lucky, 0.9, 0.1)
    site.enter(lucky, 0.8, 0.2)
    picked = site.enter(steady, 0.1, 0.7)
    for public in (0.5, 0.6):
        site.enter(steady, public, 0.3)
    steady.put("/api/finals", json={"entries": [picked["id"]]})
    site.enter(twin, 0.1, 0.7, variant=1)
    with pytest.raises(KionError, match="running"):
        site.organiser.reveal()
    site.reveal()
    rows = site.visitor.board("private", "rank", "team", "rank_change", "tied_with_above")
    assert rows == [(1, "steady", 1, False), (2, "twin", 1, True), (3, "lucky", -2, False)]
    (path := tmp_path / "picked.csv").write_bytes(site.file(0.1, 0.7))
    scorer = Scorer.load(site.folder)
    expected = [scorer.score(path)["private"][group]["map@10"] for group in ("all", "hot", "cold")]
    mean = paired(scorer.lead_values(path, "private"), 0)
    expected += [mean.low, mean.high]
    assert site.visitor.board("private", "score", "hot", "cold", "low", "high")[0] == pytest.approx(
        expected
    )
    assert steady.json("/api/submissions")[-1]["private_score"] == round(expected[0], 5)
    with pytest.raises(KionError, match="already"):
        site.organiser.reveal()
    with pytest.raises(KionError, match="cannot change"):
        site.set(deadline="")


def test_the_reveal_waits_for_an_upload_in_flight_in_another_replica(site, open_site, monkeypatch):
    scoring_started, may_finish = threading.Event(), threading.Event()

    def held(*arguments):
        scoring_started.set()
        may_finish.wait(60)
        return scoring.score_columns(*arguments)

    monkeypatch.setattr(submitting, "score_columns", held)
    other = open_site(site.folder, site.database_url)
    with ThreadPoolExecutor(2) as pool:
        upload = pool.submit(site.team("last minute").upload, site.file(0.5, 0.5))
        scoring_started.wait(60)
        site.now = other.now = site.now + timedelta(seconds=1)
        other.organiser.close()
        reveal = pool.submit(other.organiser.reveal)
        finished_early, _ = wait([reveal], timeout=0.3)
        may_finish.set()
        reveal.result()
    assert not finished_early and upload.result().status_code == 201
    assert site.visitor.board("private") == ["last minute"]
    assert site.visitor.json("/api/leaderboard?board=private")["revision"] == 1


def test_an_entry_that_a_slow_clock_let_in_revises_the_ranks(site, open_site):
    behind = open_site(site.folder, site.database_url)
    site.wait(minutes=1)
    site.reveal()
    behind.enter(behind.team("red"), 0.5)
    assert site.visitor.board("private") == ["red"]
    assert "received in time" in site.organiser.table("revisions")["reason"][1]


def test_the_sandbox_has_its_own_board_quota_and_repeats(site):
    site.set(daily_quota=1, total_quota=1)
    red = site.team("red")
    contest_entry = site.enter(red, 0.5, 0.5)
    site.reveal()
    before = [site.visitor.json(f"/api/leaderboard?board={b}") for b in ("public", "private")]
    again = site.enter(red, 0.5, 0.5)
    assert again["sandbox"] and again["id"] != contest_entry["id"]
    assert red.upload(site.file(0.5, 0.5)).json() == again
    assert red.upload(site.file(0.6)).status_code == 429
    best = site.enter(site.join("newcomer"), 0.0, 1.0)
    assert site.visitor.board("sandbox", "team", "score")[0] == ("newcomer", best["private_score"])
    assert best["private_score"] == round(best["private_score"], 5)
    assert [
        site.visitor.json(f"/api/leaderboard?board={b}") for b in ("public", "private")
    ] == before
    site.organiser.set_void(best["id"], True)
    assert site.organiser.table("revisions").height == 1


def test_corrections_after_the_reveal_are_numbered_audited_revisions(site):
    red, blue = site.team("red"), site.team("blue")
    site.enter(red, 0.1, 0.1)
    best = site.enter(red, 0.9, 0.9)
    site.enter(blue, 0.5, 0.5)
    site.reveal()
    steps = [
        (site.organiser.set_void, best["id"], True, ["blue", "red"]),
        (site.organiser.set_disqualified, "blue", True, ["red"]),
        (site.organiser.set_disqualified, "blue", False, ["blue", "red"]),
        (site.organiser.set_void, best["id"], False, ["red", "blue"]),
    ]
    for number, (correct, subject, flag, order) in enumerate(steps, start=2):
        correct(subject, flag, "appeal")
        assert site.visitor.board("private") == site.visitor.board("public") == order
        assert site.visitor.json("/api/leaderboard?board=private")["revision"] == number
    revised = site.organiser.table("audit").filter(action="revise")["detail"]
    assert revised[1] == "revision 3: disqualify blue: appeal"


def test_a_correction_that_was_interrupted_is_finished_at_the_next_start(
    site, open_site, monkeypatch
):
    site.enter(site.team("red"))
    site.reveal()
    with monkeypatch.context() as patch:
        patch.setattr(results, "store_correction", lambda *_: None)
        site.organiser.set_disqualified("red", True)
    assert site.visitor.board("private") == ["red"]
    assert open_site(site.folder, site.database_url).visitor.board("private") == []


def test_a_corrected_log_switches_all_scores_at_once(site, log, tmp_path, monkeypatch):
    red, blue = site.team("red"), site.team("blue")
    site.enter(red, 0.9, 0.9)
    events = pl.read_csv(log)
    hidden = pl.col("timestamp") >= "2024-01-15"
    events = events.with_columns(pl.when(hidden).then(0).otherwise("item_id").alias("item_id"))
    events.write_csv(corrected := tmp_path / "corrected.csv")
    release = {path: path.read_bytes() for path in (site.folder / "release").iterdir()}
    before, stored, meanwhile = site.visitor.board("public", "score"), scoring.stored_submission, []

    def while_the_contest_goes_on(*arguments):
        if not meanwhile:
            meanwhile.append(site.enter(blue, 0))
        assert site.visitor.board("public", "score")[:1] == before
        return stored(*arguments)

    monkeypatch.setattr(scoring, "stored_submission", while_the_contest_goes_on)
    agreeing = Organiser(site.contest, confirm=lambda question: None)
    assert "again: 2." in agreeing.rescore(corrected).message
    assert meanwhile[0]["public_score"] < 1
    assert site.visitor.board("public", "team", "score")[0] == ("blue", 1)
    assert site.enter(red, 0)["public_score"] == 1
    assert {path: path.read_bytes() for path in release} == release
