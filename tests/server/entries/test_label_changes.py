"""`rescore --log`: the comparison, the question and the undo."""

import sys

import polars as pl
import pytest

from kion_kit.errors import KionError
from kion_kit.hidden import read_labels
from kion_server.organiser import Organiser
from tests.server.helpers import alert_in, forms_in


@pytest.fixture
def cut_log(log, tmp_path):
    """Writes the log without its last rows."""

    def write(rows):
        pl.read_csv(log).head(-rows).write_csv(path := tmp_path / f"without-{rows}.csv")
        return path

    return write


@pytest.fixture
def rescore(site, kion, monkeypatch):
    monkeypatch.setenv("KION_DATABASE_URL", site.database_url or "")
    return lambda *arguments: kion("admin", "rescore", site.folder, *arguments)


def snapshot(site):
    labels = {board: pairs.rows() for board, pairs in read_labels(site.folder).items()}
    return labels, site.organiser.table("entries").rows(), site.organiser.table("private").rows()


def test_with_no_terminal_a_large_loss_needs_yes_and_each_change_can_be_undone(
    site, rescore, cut_log, log
):
    site.enter(site.team("red"), 0.5, 0.5)
    site.reveal()
    original = snapshot(site)
    assert "Nothing changed" in rescore("--log", log).stdout
    refused = rescore("--log", cut_log(8000))
    assert refused.returncode == 1 and "--yes" in refused.stderr
    assert snapshot(site) == original and "rescore" not in site.audited()
    small = rescore("--log", cut_log(50))
    slightly_corrected = snapshot(site)
    before, after = (len(each[0]["public"]) for each in (original, slightly_corrected))
    assert after < before
    assert f"{before:,} before, {after:,} after ({before - after} removed, 0 added)" in small.stderr
    assert rescore("--log", cut_log(8000), "--yes").returncode == 0
    for expected in (slightly_corrected, original):
        assert snapshot(site) != expected
        assert rescore("--undo").returncode == 0
        assert snapshot(site) == expected
    assert rescore("--undo").returncode == 1


def test_a_terminal_is_asked_even_about_a_small_correction(site, rescore, cut_log, monkeypatch):
    original = snapshot(site)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    for answer in (False, True):
        monkeypatch.setattr("typer.confirm", lambda *_, answer=answer, **__: answer)
        assert rescore("--log", cut_log(50)).returncode == int(not answer)
        assert (snapshot(site) != original) == answer


def test_the_page_asks_again_if_the_log_changed_since_its_question(site, cut_log):
    admin, original, path = site.admin(), snapshot(site), cut_log(50)
    asked = admin.fill("/admin", do="rescore", log=str(path))
    assert "Public labels:" in alert_in(asked)
    cut_log(8000).replace(path)
    asked = admin.post("/admin", data=forms_in(asked.text)[0])
    assert "would be removed" in alert_in(asked) and snapshot(site) == original
    assert "Labels corrected" in alert_in(admin.post("/admin", data=forms_in(asked.text)[0]))
    assert snapshot(site) != original
    admin.post("/admin", data=forms_in(admin.fill("/admin", do="undo-rescore").text)[0])
    assert snapshot(site) == original


def test_labels_that_change_during_the_question_are_not_replaced(site, cut_log):
    slow = Organiser(site.contest, confirm=lambda _: site.organiser.rescore(cut_log(20)))
    with pytest.raises(KionError, match="someone else"):
        slow.rescore(cut_log(50))


def test_an_entry_with_no_file_leaves_the_boards_until_it_is_sent_again_or_the_labels_return(
    site, rescore, cut_log
):
    red, blue = site.team("red"), site.team("blue")
    site.enter(red, 0.9)
    site.enter(blue, 0.5)
    for path in site.contest.uploads.iterdir():
        path.unlink()
    assert "2 can decide a rank" in rescore("--log", cut_log(50)).stderr
    assert site.visitor.board() == ["red", "blue"]
    assert "off the boards: 2" in rescore("--log", cut_log(50), "--yes").stdout
    assert site.visitor.board() == []
    assert (blue.upload(site.file(0.5)).status_code, blue.left()) == (200, 4)
    assert site.visitor.board() == ["blue"]
    rescore("--undo")
    assert site.visitor.board() == ["red", "blue"]
