import gzip
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import polars as pl
import pytest

from kion_kit.hidden import read_labels
from kion_scorer import Scorer
from kion_server import submitting
from kion_server.boards import boards
from kion_server.web.pages import chart


def test_a_fresh_split_takes_an_upload_and_shows_its_rounded_score(site, tmp_path):
    team = site.team("Красные")
    (path := tmp_path / "good.csv").write_bytes(site.file(0.5))
    answer = team.upload(path.read_bytes(), "решение.csv", note="first try")
    exact = Scorer.load(site.folder).score(path)["public"]["all"]["map@10"]
    assert (answer.status_code, answer.json()["public_score"]) == (201, round(exact, 5))
    assert (answer.json()["file_name"], answer.json()["note"]) == ("решение.csv", "first try")
    assert team.json("/api/submissions") == [answer.json()]
    assert site.visitor.board("public", "rank", "team", "score") == [
        (1, "Красные", round(exact, 5))
    ]
    assert team.get(f"/api/submissions/{answer.json()['id']}/file").content == path.read_bytes()


def test_the_quota_refuses_the_sixth_entry_until_midnight(site):
    team = site.team("red")
    for variant in range(5):
        site.enter(team, variant=variant)
    refused = team.upload(site.file(variant=5))
    assert (refused.status_code, refused.headers["retry-after"]) == (429, str(12 * 3600 - 5))
    assert site.stored_files() == 5
    site.wait(hours=12)
    site.enter(team, variant=5)
    site.set(total_quota=6)
    assert "all 6" in team.upload(site.file(variant=6)).json()["detail"]


def test_a_repeat_in_any_spelling_gives_the_earlier_entry_whatever_the_quota_or_time(site):
    site.set(daily_quota=1)
    team = site.team("red")
    first = site.enter(team, 0.5)
    header, *rows = site.file(0.5).splitlines(keepends=True)
    again = gzip.compress(header + b"".join(reversed(rows)))
    for _ in ("over quota", "closed"):
        answer = team.upload(again)
        assert (answer.status_code, answer.json()) == (200, first)
        site.set(deadline=site.now)
    assert team.upload(site.file(0.6)).status_code == 403
    assert site.stored_files() == 1


def test_a_refused_file_names_its_lines_and_costs_nothing(site):
    team = site.team("red")
    good = site.file()
    answer = team.upload(good + good.splitlines(keepends=True)[1])
    assert answer.status_code == 422
    assert f"line {len(good.splitlines()) + 1}" in answer.json()["detail"]
    assert str(site.folder) not in answer.text
    assert team.post("/api/submissions", json={}).status_code == 422
    assert team.post("/api/submissions", files={"other": good}).status_code == 422
    assert team.upload(good, note="x" * 501).status_code == 422
    assert (team.left(), site.stored_files()) == (5, 0)


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused_with_or_without_a_length(site, chunked):
    site.set(max_upload_mb=1)
    team = site.team("red")
    parts = [b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n']
    parts += [b"1" * 100_000] * 11
    answer = team.post(
        "/api/submissions",
        content=iter(parts) if chunked else b"".join(parts),
        headers={"Content-Type": "multipart/form-data; boundary=x"},
    )
    assert (answer.status_code, team.left()) == (413, 5)
    assert "1 MB" in answer.json()["detail"]
    assert site.visitor.post("/api/tokens", json={"name": "x" * 2_000_000}).status_code == 413


def test_a_client_that_closes_its_connection_still_reads_an_early_refusal(site):
    request = urllib.request.Request(f"{site.address}/api/submissions", data=b"0" * 20_000_000)
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def test_the_last_byte_decides_lateness(site):
    site.set(deadline="2030-05-01 13:00Z")
    team = site.team("red")
    request = team.build_request("POST", "/api/submissions", files={"file": site.file()})
    body = request.read()

    def slowly():
        yield body[:-100]
        site.wait(hours=1)
        yield body[-100:]

    headers = {"Content-Type": request.headers["content-type"]}
    answer = team.post("/api/submissions", content=slowly(), headers=headers)
    assert (answer.status_code, site.visitor.board()) == (403, [])


def test_twenty_uploads_to_two_replicas_share_one_attempt(site, open_site, monkeypatch):
    site.set(daily_quota=1)
    token = site.organiser.add_team("red")
    clients = [each.browser(token) for each in (site, open_site(site.folder, site.database_url))]
    charge, both_allowed = submitting._charge, threading.Barrier(2)

    def lingering(*arguments):
        """Give the other replica time to read the same quota, if the database would let it."""
        granted = charge(*arguments)
        with suppress(threading.BrokenBarrierError):
            both_allowed.wait(1)
        return granted

    monkeypatch.setattr(submitting, "_charge", lingering)
    with ThreadPoolExecutor(20) as pool:
        answers = pool.map(lambda n: clients[n % 2].upload(site.file(variant=n)), range(20))
        assert sorted(answer.status_code for answer in answers) == [201] + [429] * 19
    assert site.stored_files() == 1


def test_a_baseline_is_marked_and_takes_no_rank_or_quota(site):
    site.set(daily_quota=1)
    baseline = site.team("popular", baseline=True)
    site.enter(baseline, 0.1)
    site.enter(baseline, 0.9)
    site.enter(site.team("red"), 0.5)
    rows = site.visitor.board("public", "team", "rank", "baseline", "entries")
    assert rows == [("popular", None, True, 2), ("red", 1, False, 1)]


def test_finals_are_two_of_the_teams_own_until_the_deadline(site):
    red, blue = site.team("red"), site.team("blue")
    ids = [site.enter(red, quality)["id"] for quality in (0.1, 0.5, 0.9)]

    def pick(team, *entries):
        return team.put("/api/finals", json={"entries": entries}).status_code

    assert (pick(red, *ids), pick(blue, ids[0]), pick(red, ids[0])) == (422, 422, 204)
    assert [entry["final"] for entry in red.json("/api/submissions")] == [True, False, True]
    site.organiser.close()
    assert pick(red, ids[1]) == 403


def test_any_metric_can_lead_the_board(folder, database_url, open_site):
    manifest = folder / "release" / "competition.toml"
    manifest.write_text(manifest.read_text().replace('"map"', '"hit_rate"'))
    site = open_site(folder, database_url)
    site.enter(site.team("red"), 0)
    labels = read_labels(folder)["public"]
    hits = labels.filter(pl.col("item_id") == 0).height / labels["user_id"].n_unique()
    assert site.visitor.board("public", "score") == [(round(hits, 5),)]
    assert "Hit rate@10" in site.visitor.get("/leaderboard").text


def test_the_chart_follows_the_leaders_and_the_record_of_all_teams(site, monkeypatch):
    monkeypatch.setattr(chart, "LEADERS", 1)
    red, blue = site.team("red"), site.team("blue")
    site.enter(site.team("popular", baseline=True), 1)
    for team, quality in ((red, 0.2), (blue, 0.5), (blue, 0.3), (red, 0.1), (red, 0.8)):
        site.enter(team, quality)
    drawn = chart.best_over_time(site.contest, boards.derive(site.contest, boards.BoardName.PUBLIC))
    rises = [(line.row and line.row.team, line.path.count("V")) for line in drawn.lines]
    assert rises == [(None, 2), ("red", 1), ("popular", 0)]


def test_the_board_is_searched_and_paged_and_keeps_the_own_row_in_view(site, monkeypatch):
    monkeypatch.setattr("kion_server.web.pages.board_page.ROWS_PER_PAGE", 1)
    site.enter(site.team("Зелёные"), 0.9)
    site.enter(site.team("violet"), 0.5)
    site.enter(own := site.team("orange"), 0.1)

    def names(visitor, query):
        table = visitor.get(f"/leaderboard?{query}").text.partition("<table>")[2]
        return [name for name in ("Зелёные", "violet", "orange") if name in table]

    assert names(site.visitor, "q=ЗЕЛ") == ["Зелёные"]
    assert names(site.visitor, "page=2") == ["violet"]
    assert names(own, "") == ["Зелёные", "orange"]
