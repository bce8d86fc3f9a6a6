import gzip
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import polars as pl
import pytest

from kion_cli import client
from kion_cli.client import Client
from kion_cli.login_file import Login
from kion_cli.proxies import proxy_for
from kion_kit.errors import KionError
from kion_server import serving
from tests.platforms import is_private
from tests.server.helpers import ITEMS, PASSWORD


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0, 0))


def test_submit_says_when_the_same_predictions_are_a_void_entry(site, kion, tmp_path, monkeypatch):
    site.join("member", team="red")
    monkeypatch.setattr("typer.prompt", lambda *_, **__: PASSWORD)
    kion("login", site.address, "--name", "member")
    (path := tmp_path / "mine.csv").write_bytes(site.file(0.5))
    submit = ("submit", path, "--release", site.folder)
    assert "void" not in kion(*submit).stderr
    site.organiser.set_void(1, True, "copied")
    assert "void, so it is on no board" in kion(*submit).stderr


def test_a_participant_works_from_the_terminal(site, kion, tmp_path, monkeypatch):
    member = site.join("member", team="[bold]Красные")
    monkeypatch.setattr("typer.prompt", lambda *_, **__: PASSWORD)
    assert "[bold]Красные" in kion("login", f"{site.address}/", "--name", "member").stdout
    assert is_private(tmp_path / "config" / "login.json")
    assert kion("download", "--out", out := tmp_path / "data").returncode == 0
    for file in (site.folder / "release").iterdir():
        assert (out / file.name).read_bytes() == file.read_bytes()
    assert "already exists" in kion("download", "--out", out).stderr
    with Client.saved() as saved:
        assert saved.local_release() == out
    (path := tmp_path / "mine.csv").write_bytes(site.file(0.5))
    done = kion("submit", path, "--note", "first")
    (entry,) = member.json("/api/submissions")
    assert done.stdout == f"Entry 1: public map@10 {entry['public_score']:.5f}\n"
    assert "Attempts left: 4" in done.stderr and entry["note"] == "first"
    assert gzip.decompress(member.get("/api/submissions/1/file").content) == path.read_bytes()
    assert json.loads(kion("submit", path, "--json").stdout) == entry | {"repeat": True}
    row = kion("leaderboard").stdout.splitlines()[-1].split()
    assert row == ["1", "[bold]Красные", f"{entry['public_score']:.5f}", "1"]
    site.reveal()
    assert "95% interval" in kion("leaderboard", "--board", "private").stdout
    assert "Entry 2: sandbox" in kion("submit", path).stdout


@pytest.mark.parametrize("page", ["/", "/join?code=1234", "/leaderboard/", "/?from=mail"])
def test_login_takes_an_address_pasted_from_the_browser(folder, open_site, kion, page):
    site = open_site(folder)
    done = kion("login", site.address + page, "--token", site.organiser.add_team("red"))
    assert (done.returncode, Login.stored().server) == (0, site.address)


def test_a_bad_or_doubtful_file_is_stopped_before_it_is_sent(site, kion, tmp_path, monkeypatch):
    site.set(refusal_limit=1)
    team = site.team("red")
    monkeypatch.setenv("KION_SERVER", site.address)
    monkeypatch.setenv("KION_TOKEN", team.token)
    (path := tmp_path / "mine.csv").write_bytes(
        site.file().rpartition(b']"\n')[0].rpartition(b"\n")[0]
    )
    assert "missing" in kion("submit", path).stderr
    path.write_bytes(site.file().replace(b"[0", f"[{ITEMS - 1}".encode()))
    refused = kion("submit", path)
    assert (refused.returncode, team.left()) == (1, 5) and "--yes" in refused.stderr
    assert (kion("submit", path, "--yes").returncode, team.left()) == (0, 4)


def test_an_upload_whose_answer_is_lost_is_retried_and_charged_once(site, tmp_path, monkeypatch):
    team, sent, deliver = site.team("red"), [], httpx.HTTPTransport.handle_request

    def lossy(transport, request):
        response = deliver(transport, request)
        sent.append(response.status_code)
        if len(sent) == 1:
            raise httpx.ReadError("lost")
        return response

    (path := tmp_path / "mine.csv").write_bytes(site.file(0.5))
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lossy)
    with Client(site.address, team.token) as api:
        assert api.submit(path)["id"] == 1
    assert (sent[:], team.left()) == ([201, 200], 4)


def test_a_stored_token_goes_only_to_its_own_server():
    Login("https://one.example", "kion_one").store()
    assert Login.current("https://one.example/").token == "kion_one"
    assert Login.current("https://two.example").token is None


def test_mistakes_get_one_line(folder, open_site, kion):
    site = open_site(folder)
    assert "kion login" in kion("leaderboard").stderr
    assert "http://" in kion("login", "example.org", "--token", "x").stderr
    assert "unknown or revoked" in kion("login", site.address, "--token", "x").stderr
    assert "404" in kion("leaderboard", "--server", f"{site.address}/wrong").stderr
    taken = kion("serve", folder, "--port", site.visitor.base_url.port)
    assert taken.returncode == 1 and "another --port" in taken.stderr


def test_a_server_that_never_answers_is_named(monkeypatch):
    monkeypatch.setattr(client, "_TIMEOUT", 0.01)
    with (
        serving.listen("127.0.0.1", 0) as silent,
        Client(serving.address_of(silent)) as api,
        pytest.raises(KionError, match="No answer from http"),
    ):
        api.contest()


@pytest.fixture
def proxy(monkeypatch):
    """A mock on loopback that records each request, forwards none, and answers with `status`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            server.seen.append(self.path)
            self.send_error(server.status)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.status, server.address = [], 413, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("variable", "scheme"), [("HTTP_PROXY", "http"), ("all_proxy", "http"), ("ALL_PROXY", "socks5")]
)
def test_a_server_on_this_computer_is_reached_directly(site, proxy, monkeypatch, variable, scheme):
    token = site.team("red").token
    monkeypatch.setenv(variable, f"{scheme}://{proxy.address}")
    for address in (site.address, site.address.replace("127.0.0.1", "localhost")):
        with Client(address, token) as api:
            assert api.team()["name"] == "red"
    assert proxy.seen == []


def test_which_addresses_take_the_proxy(proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    monkeypatch.setenv("NO_PROXY", "campus.invalid,fd00::/8")
    for host in ("127.0.0.2", "[::1]:8000", "0.0.0.0", "a.localhost", "ml.campus.invalid:8000"):
        assert proxy_for(httpx.URL(f"http://{host}")) is None
    for host in ("contest.invalid", "localhost.invalid"):
        assert proxy_for(httpx.URL(f"http://{host}")) == f"http://{proxy.address}"


def test_a_remote_server_takes_the_proxy_whose_413_gets_a_remedy(proxy, monkeypatch, tmp_path):
    monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
    monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.address}")
    (path := tmp_path / "mine.csv").write_text("user_id,item_id\n")
    with Client("http://contest.invalid") as api, pytest.raises(KionError, match="proxy's limit"):
        api.submit(path)
    assert proxy.seen == ["http://contest.invalid/api/submissions"]


@pytest.mark.parametrize(("scheme", "remedy"), [("socks5", "httpx[socks]"), ("socks", "socks5://")])
def test_an_unusable_proxy_gets_a_remedy(proxy, kion, monkeypatch, scheme, remedy):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:secret@{proxy.address}")
    done = kion("leaderboard", "--server", "http://contest.invalid")
    assert done.returncode == 1 and remedy in done.stderr and "secret" not in done.stderr


@pytest.mark.parametrize("path", ["/api", "/api/contest", "/wrong", "/static"])
def test_a_wrong_path_gets_a_cause_and_a_remedy(site, kion, monkeypatch, path):
    monkeypatch.setattr("typer.prompt", lambda *_, **__: PASSWORD)
    for command in (["leaderboard", "--server"], ["login", "--name", "member"]):
        assert "no contest at this address" in kion(*command, site.address + path).stderr


def test_a_file_with_no_known_item_costs_no_attempt(site, tmp_path):
    team, rows = site.team("red"), site.file().decode().splitlines()[1:]
    empty = "".join(f"{row.partition(',')[0]},[]\n" for row in rows)
    (path := tmp_path / "mine.csv").write_text(f"user_id,item_id\n{empty}")
    with Client(site.address, team.token) as api, pytest.raises(KionError, match="no known item"):
        api.submit(path)
    assert team.left() == 5


def test_a_frame_is_submitted_like_its_file(site, tmp_path):
    (path := tmp_path / "mine.csv").write_bytes(site.file(0.5))
    lists = pl.read_csv(path).with_columns(pl.col("item_id").str.extract_all(r"\d+"))
    long = lists.explode("item_id").with_row_index("rank")
    with Client(site.address, site.team("red").token) as api:
        entry = api.submit(long.reverse().to_pandas())
        assert not entry["repeat"]
        assert api.submit(lists) == api.submit(path) == entry | {"repeat": True}
        with pytest.raises(KionError, match="add a rank or a score"):
            api.submit(long.drop("rank"))
