import io
import zipfile

import numpy as np

from kion_server.entries.near_copies import overlaps
from kion_server.organiser import restore
from tests.server.helpers import alert_in, alone_and_in_a_course


def send(client, content=b"", name="", link=""):
    form = {"csrf": client.csrf(), "link": link}
    return client.post("/code", data=form, files={"file": (name, content)})


@alone_and_in_a_course
def test_code_is_kept_for_its_team_and_the_organiser_until_the_deadline(site, tmp_path):
    ann, bo, cy = (site.join(name) for name in ("Аня", "../bo", "cy"))
    assert send(ann, b"print(1)", "a.py").status_code == 404
    site.set(ask_for_code="yes", deadline="2030-05-02 00:00Z")
    for content in (b"first", b"<script>second</script>"):
        assert "is saved" in alert_in(send(ann, content, "C:\\work\\model.ipynb"))
    assert "starts with https" in alert_in(send(bo, link="javascript:alert(1)"))
    assert "is empty" in alert_in(send(bo, b"", "empty.zip"))
    send(bo, link="https://example.org/bo")
    own = ann.get("/code/file")
    assert (own.content, own.headers["content-type"]) == (content, "application/octet-stream")
    assert [each.get("/code/file").status_code for each in (bo, cy, site.visitor)] == [
        404,
        404,
        303,
    ]
    assert "example.org/bo" not in cy.get("/submissions").text
    ann.fill("/account", do="merge", code=cy.json("/api/team")["join_code"])
    site.wait(days=1)
    assert "between the start and the deadline" in alert_in(send(cy, b"late", "late.py"))
    assert len(list(site.contest.solutions.iterdir())) == 1
    archive = zipfile.ZipFile(io.BytesIO(site.admin().get("/admin/code.zip").content))
    assert {name.rpartition(" (")[0]: archive.read(name) for name in archive.namelist()} == {
        "_bo": b"https://example.org/bo\n",
        "cy - Аня, cy": content,
    }
    site.organiser.back_up(tmp_path / "backup.zip")
    restore(tmp_path / "backup.zip", tmp_path / "restored", None, "test")
    assert [p.read_bytes() for p in (tmp_path / "restored").rglob("solutions/*")] == [content]


def test_overlap_is_the_share_of_common_recommendations():
    first, second = np.array([[1, 2], [3, 4]]), np.array([[2, 1], [1, -1]])
    assert overlaps([first, second]).tolist() == [[1, 0.5], [0.5, 1]]


def swapped_for_one_user(file):
    lines = file.decode().splitlines()
    row = next(n for n, line in enumerate(lines) if line.count(",") == 2)
    user, first, second = lines[row].translate(str.maketrans("", "", '"[] ')).split(",")
    lines[row] = f'{user},"[{second}, {first}]"'
    return "\n".join(lines).encode()


def test_near_copies_are_listed_unless_they_are_just_a_baseline(site):
    site.enter(site.team("popular", baseline=True), 0, 0)
    for variant, name in enumerate(("lazy", "idle"), start=1):
        site.enter(site.team(name), 0, 0, variant=variant)
    site.enter(site.team("honest"), 0.5, 0.5, shift=50)
    site.enter(author := site.team("author"), 0.5, 0.5)
    site.enter(author, 0.4, 0.5)
    site.team("copier").upload(swapped_for_one_user(site.file(0.5, 0.5)))
    assert site.organiser.table("identical").is_empty()
    assert site.organiser.table("near-copies").rows() == [("author", 5, "copier", 7, 1.0)]
    assert 'href="/api/submissions/7/file"' in site.admin().get("/admin/tables/near-copies").text
