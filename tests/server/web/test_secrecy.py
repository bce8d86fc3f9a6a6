import io
import re
import shutil
import zipfile

import polars as pl
from fastapi.routing import iter_route_contexts

from kion_kit.hidden import read_labels, write_labels
from kion_server.admin import tables
from kion_server.organiser import restore
from kion_server.web.app import create_app
from tests.platforms import is_private
from tests.server.helpers import PASSWORD, alone_and_in_a_course

FILLS = {
    "{entry_id}": ["1", "2", "99"],
    "{notebook}": ["starter", "two-stage"],
    "{name}": [
        "users.csv",
        "release.zip",
        "labels.parquet",
        *tables.CONTEST_TABLES,
        *tables.COURSE_TABLES,
    ],
}
BODIES = {
    "/api/tokens": {"name": "member", "password": PASSWORD},
    "/api/finals": {"entries": [1]},
    "/api/submissions/{entry_id}": {"note": "noted"},
}


def routes(site):
    """Every method and path that the application answers, so that a new one is covered too."""
    app = create_app(site.contest.course)
    found = iter_route_contexts((app.contests or app).routes)
    return [
        (method, r.path) for r in found for method in sorted(r.methods or ()) if method != "HEAD"
    ]


def addresses(template):
    for hole, values in FILLS.items():
        if hole in template:
            return [template.replace(hole, value) for value in values]
    if template.endswith("leaderboard"):
        return [f"{template}?board={board}" for board in ("public", "private", "sandbox")]
    return [template]


def transcript(site, session, files):
    """All that a visitor and a participant get, in each phase before the reveal."""
    visitor, member, said = site.browser(), site.browser(), {}
    cookie = f"kion_session{visitor.base_url.port}"
    visitor.cookies[cookie], member.cookies[cookie] = "nobody", session
    asked = [(method, path) for method, path in routes(site) if path != "/signout"]
    for phase in ("upcoming", "running", "closed"):
        assert visitor.json("/api/contest")["phase"] == phase
        for role, client in (("visitor", visitor), ("member", member)):
            csrf = client.csrf()
            answers = [client.upload(file) for file in files]
            for method, template in asked:
                body = (
                    {"json": BODIES[template]} if template in BODIES else {"data": {"csrf": csrf}}
                )
                for path in addresses(template):
                    options = {} if method == "GET" else body | {"headers": {"X-CSRF-Token": csrf}}
                    answers.append(client.request(method, path, **options))
            for number, answer in enumerate(answers):
                # The file server's stamps are those of the copy; tokens, ids and ports are random.
                headers = {k: v for k, v in answer.headers.items() if k not in UNSTABLE}
                text = re.sub(
                    rb'kion_\w{48}|"form_id" value="\w+|127.0.0.1:\d+', b"", answer.content
                )
                key = phase, role, number, answer.request.method, answer.request.url.raw_path
                said[key] = answer.status_code, headers, text
        site.wait(days=1)
    return said


UNSTABLE = ("date", "last-modified", "etag")


@alone_and_in_a_course
def test_private_labels_change_no_response_before_the_reveal(
    site, open_site, tmp_path, monkeypatch
):
    monkeypatch.setattr("kion_kit.report.data_report", lambda release: str(release.interactions))
    member = site.join("member")
    site.enter(member, 0.3, 0.9)
    site.enter(site.team("rival"), 0.5, 0.1)
    site.set(opens_at="2030-05-02 00:00Z", deadline="2030-05-03 00:00Z", ask_for_code="yes")
    site.set(points="0.1: 2; 0.5: 3", rank_points="1: 1")
    site.organiser.back_up(tmp_path / "copy.zip")
    restore(
        tmp_path / "copy.zip",
        copy := tmp_path / "twin" / site.contest.course.folder.name,
        None,
        "test",
    )
    twin = copy / site.folder.relative_to(site.contest.course.folder)
    shutil.copytree(site.folder / "release", twin / "release", dirs_exist_ok=True)
    files = [site.file(0.6, 0.2), site.file(0.3, 0.9), site.file()[:500], site.file(0.1, 1)]
    labels = read_labels(twin)
    other = labels["private"].head(50).with_columns(pl.col("item_id") + 1)
    write_labels(twin, labels | {"private": other})
    changed = open_site(twin)
    changed.now = site.now
    assert not changed.organiser.table("private").equals(site.organiser.table("private"))
    session = next(iter(member.cookies.values()))
    ours, theirs = transcript(site, session, files), transcript(changed, session, files)
    assert [key for key in ours if ours[key] != theirs[key]] == []
    assert {status for status, _, _ in ours.values()} >= {200, 201, 204, 303, 401, 403, 404, 422}
    assert max(status for status, _, _ in ours.values()) < 500


@alone_and_in_a_course
def test_only_the_organiser_reaches_the_organisers_routes(site):
    member = site.join("member")
    organisers = [(method, path) for method, path in routes(site) if path.startswith("/admin")]
    assert len(organisers) >= 6
    for method, template in organisers:
        path = template.replace("{name}", "private")
        for client, refusal in ((site.visitor, 303), (member, 403)):
            form = {"csrf": client.csrf(), "do": "close"}
            assert client.request(method, path, data=form).status_code == refusal, path
    assert site.visitor.json("/api/contest")["phase"] == "running"


def test_no_participant_reaches_hidden_files_or_another_teams(site):
    red, blue = site.team("red"), site.team("blue")
    file = f"/api/submissions/{site.enter(red)['id']}/file"
    statuses = [each.get(file).status_code for each in (red, site.admin(), blue, site.visitor)]
    assert statuses == [200, 200, 404, 401]
    assert blue.patch(file.removesuffix("/file"), json={"note": "mine"}).status_code == 404
    (site.folder / "release" / "link.csv").symlink_to(site.folder / "hidden" / "secret")
    for name in ("link.csv", "..%2Fhidden%2Fsecret", "%2e%2e/hidden/secret", "%00"):
        assert blue.get(f"/api/data/{name}").status_code == 404
    archive = zipfile.ZipFile(io.BytesIO(blue.get("/api/data/release.zip").content))
    assert archive.namelist() == [file["name"] for file in blue.json("/api/data")]
    for private in (site.contest.home, *site.contest.uploads.iterdir()):
        assert is_private(private)


def test_data_needs_a_participant_after_the_start_and_the_board_can_need_one_too(site):
    team = site.team("red")
    site.set(opens_at="2030-05-02 00:00Z")
    for path in ("/report", "/api/data", "/api/data/users.csv", "/api/data/release.zip"):
        assert site.visitor.get(path).status_code in (303, 401)
        assert team.get(path).status_code == 403
    site.wait(days=1)
    assert team.get("/api/data/users.csv").status_code == 200
    for needed, statuses in (("no", [200, 200]), ("yes", [303, 401])):
        site.set(board_needs_signin=needed)
        for client, expected in ((site.visitor, statuses), (team, [200, 200])):
            assert [
                client.get(p).status_code for p in ("/leaderboard", "/api/leaderboard")
            ] == expected


def test_the_report_is_made_once_and_kept_out_of_the_release(site, monkeypatch):
    made = []
    monkeypatch.setattr(
        "kion_kit.report.data_report", lambda r: made.append(r) or "<h1>Report</h1>"
    )
    team, before = site.team("red"), sorted((site.folder / "release").iterdir())
    assert [team.get("/report").text for _ in range(2)] == ["<h1>Report</h1>"] * 2
    assert len(made) == 1 and sorted((site.folder / "release").iterdir()) == before
