"""The files in deploy/, with only their paths, host and ports swapped for this machine's."""

import re
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.first_score import commands_on
from tests.server.conftest import need
from tests.server.helpers import (
    PASSWORD,
    Visitor,
    alone_and_in_a_course,
    predictions,
    server_process,
)

pytestmark = pytest.mark.slow

DEPLOY = Path(__file__).parents[2] / "deploy"
UNIT = (DEPLOY / "kion@.service").read_text()


def swapped(text, swaps):
    for old, new in swaps.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def start_nginx(stack, home, port, replicas):
    nginx = need("nginx", shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
    subprocess.run(["openssl", *request.split()], cwd=home, check=True, capture_output=True)
    swaps = {"443": f"127.0.0.1:{port}", "/etc/ssl/kion": home, "/var/log/nginx": home}
    for number, replica in enumerate(replicas, start=8001):
        swaps[f"127.0.0.1:{number};"] = replica.course_address.removeprefix("http://") + ";"
    site = (DEPLOY / "nginx.conf").read_text()
    spools = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (home / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;"
        + "".join(f"{name}_temp_path {home}/{name};" for name in spools)
        + f"\n{swapped(site, swaps)} }}"
    )
    command = [nginx, "-p", home, "-e", "stderr", "-c", home / "nginx.conf"]
    process = stack.enter_context(subprocess.Popen(command))
    stack.callback(process.terminate)
    while not (home / "nginx.pid").exists():
        assert process.poll() is None
        time.sleep(0.02)


@alone_and_in_a_course
@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_two_replicas_serve_behind_nginx_with_tls_under_a_prefix(
    folder, in_course, database_url, kion, tmp_path, monkeypatch
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    front = f"https://127.0.0.1:{port}/kion"
    path = "/hw1" if in_course else ""
    address = front + path
    start = next(line for line in UNIT.splitlines() if line.startswith("ExecStart="))
    swaps = {"https://contest.example.org/kion": front, "%i": 0}
    _, command, _, *options = shlex.split(swapped(start, swaps))
    assert command == "serve"
    monkeypatch.setenv("KION_DATABASE_URL", database_url)
    with ExitStack() as stack:
        replicas = [stack.enter_context(server_process(folder, None, *options)) for _ in range(2)]
        start_nginx(stack, tmp_path, port, replicas)
        trust = ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
        admin, member = (
            stack.enter_context(Visitor(address, verify=trust, follow_redirects=True))
            for _ in range(2)
        )
        signed_in = admin.get(kion("admin", "link", folder, "--site", address).stdout.strip())
        assert signed_in.url == f"{address}/admin"
        cookie = signed_in.history[0].headers["set-cookie"]
        assert "Secure" in cookie and "Path=/kion;" in cookie
        invitation = (
            admin.fill("/admin", do="invite").text.split('class="secret">')[1].split("<")[0]
        )
        assert invitation.startswith(f"{front}/join?code=")
        member.fill("/join", name="member", password=PASSWORD, code=invitation.partition("=")[2])
        assert member.upload(predictions(folder, 0.5)).status_code == 201
        for page in (
            "/",
            "/data",
            "/submissions",
            "/leaderboard",
            "/account",
            "/grades",
            front + "/",
        ):
            for link in re.findall(r'(?:href|src|action)="(/[^"]*)"', member.get(page).text):
                assert link.startswith("/kion/")
        install, login, *_ = map(shlex.split, commands_on(member.get("/start").text))
        assert install[2].startswith(front) and member.get(install[2]).content.startswith(b"PK")
        assert login[2] == address
        assert "--accent" in member.get("/static/site.css").text
        assert member.get("/api/data/release.zip").content.startswith(b"PK")
        assert member.upload(b"0" * 30_000_000).json()["detail"].startswith("An upload may have")

        replicas[0].kill()
        replicas[0].wait()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "fullchain.pem"))
        monkeypatch.setattr("typer.prompt", lambda *_, **__: PASSWORD)
        assert kion("login", address, "--name", "member").returncode == 0
        sample = folder / "release" / "sample_submission.csv"
        assert kion("submit", sample, "--yes").stdout.startswith("Entry 2")
    logged = (tmp_path / "kion.log").read_text()
    assert f"GET /kion{path}/link 303" in logged and not re.search("kion_(?!kit-)", logged)


def test_systemd_accepts_the_unit(tmp_path):
    analyze = need("systemd-analyze", shutil.which("systemd-analyze"))
    unit = tmp_path / "kion@8001.service"
    unit.write_text(swapped(UNIT, {"/opt/kion/bin/kion": Path(sys.executable).parent / "kion"}))
    done = subprocess.run([analyze, "verify", unit], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr
