"""An HTTP client for a contest server, for the terminal and for notebooks."""

import getpass
import gzip
import hashlib
import os
import re
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self, TypeVar

import httpx

from kion_cli.board_table import printable
from kion_cli.login_file import Login
from kion_cli.proxies import proxy_for, transport_through
from kion_kit.errors import KionError
from kion_kit.parsing.formats.unpack import kind_of
from kion_kit.support.files import cache_folder, refuse_existing, staged
from kion_kit.support.progress import progress

if TYPE_CHECKING:
    from kion_kit.submission.frames import SubmissionSource

T = TypeVar("T")

PAUSES = (1, 3, 9)
"""Seconds before each retry. A repeated upload gets the earlier entry and uses no attempt."""
_TRANSIENT_STATUSES = (502, 503, 504)
_PAGE_URL = re.compile(r"(.+//.+)/(start|join|signin|account|grades|data|submissions|leaderboard)")
_TIMEOUT = httpx.Timeout(600, connect=15)
_WRONG_ADDRESS = (
    "There is no contest at this address. Check its path, and run `kion login` with the address "
    "of the contest's front page."
)
_REMEDIES = {
    404: _WRONG_ADDRESS,
    405: _WRONG_ADDRESS,
    407: "Your proxy needs a password. Give it as http://NAME:PASSWORD@HOST:PORT in HTTP_PROXY.",
    413: (
        "A proxy in front of the contest refused the upload as too large, so no attempt was used. "
        "Ask the organiser to raise the proxy's limit (client_max_body_size in nginx)."
    ),
}


class _TransientError(KionError):
    pass


class _NotFoundError(KionError):
    pass


class Client:
    def __init__(self, server: str, token: str | None = None) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise KionError("That is not a token. Copy it again from your account page.")
        self.server = server.strip().rstrip("/")
        if not self.server.lower().startswith(("http://", "https://")):
            raise KionError(f"Give the server's address with http:// or https://, not {server!r}.")
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        try:
            api = httpx.URL(f"{self.server}/api/")
        except httpx.InvalidURL as error:
            raise KionError(f"{server!r} is not a server's address: {error}.") from error
        self._proxy = proxy_for(api)
        self._http = httpx.Client(
            base_url=api,
            headers=headers,
            timeout=_TIMEOUT,
            transport=transport_through(self._proxy),
        )

    @classmethod
    def saved(cls, server: str | None = None, contest: str | None = None) -> Self:
        """A client with the login that `kion login` saved, or KION_SERVER and KION_TOKEN.

        In a course, `contest` is the name of one of its contests.
        """
        login = Login.current(server, contest)
        return cls(login.server, login.token)

    @classmethod
    def signed_in(cls, server: str) -> Self:
        """For a notebook: as `saved`, but with no saved login it asks for one, and stores none."""
        if not (token := Login.current(server).token):
            if name := input("Name (leave it empty to use an API token): ").strip():
                with cls(server) as visitor:
                    token = visitor.create_token(name, getpass.getpass("Password: "), "notebook")
            else:
                token = getpass.getpass("API token: ")
        return cls(server, token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def create_token(self, name: str, password: str, label: str = "kion login") -> str:
        account = {"name": name, "password": password, "label": label}
        return self._json("POST", "tokens", json=account)["token"]

    def course(self) -> dict[str, Any] | None:
        """The course's `contests` and this address's `current` one. None outside a course."""
        try:
            return self._json("GET", "course")
        except _NotFoundError:
            return None

    def team(self) -> dict[str, Any]:
        return self._json("GET", "team")

    def contest(self) -> dict[str, Any]:
        return self._json("GET", "contest")

    def submissions(self) -> list[dict[str, Any]]:
        return self._json("GET", "submissions")

    def leaderboard(self, board: str = "public") -> dict[str, Any]:
        return self._json("GET", "leaderboard", params={"board": board})

    def pick_finals(self, *entry_ids: int) -> None:
        self._send("PUT", "finals", json={"entries": entry_ids})

    def submit(self, path: "SubmissionSource", note: str = "") -> dict[str, Any]:
        """Upload a file, or any frame that `write_submission` takes, and return the entry.

        The entry's `repeat` says whether the team had sent the same predictions before.
        """
        if isinstance(path, str | os.PathLike):
            return self._upload(Path(path), note)
        from kion_kit.submission import write_submission

        with tempfile.TemporaryDirectory() as folder:
            write_submission(path, file := Path(folder, "submission.csv"))
            return self._upload(file, note)

    def _upload(self, path: Path, note: str) -> dict[str, Any]:
        with path.open("rb") as file, tempfile.TemporaryFile() as packed:
            body: BinaryIO = file
            name = path.name
            if _is_plain_text(file):
                with gzip.GzipFile("", "wb", 1, packed, mtime=0) as writer:
                    shutil.copyfileobj(file, writer, 1 << 20)
                packed.flush()
                body, name = packed, f"{name}.gz"
            with progress("Uploading"):
                form = {"files": {"file": (name, body)}, "data": {"note": note}}
                response = self._send("POST", "submissions", **form)
        return self._parse_json(response) | {"repeat": response.status_code == 200}

    def download(self, out: str | Path) -> Path:
        """Fetch the release into a new folder, which appears whole or not at all."""
        refuse_existing(out := Path(out))
        with staged(out) as draft, tempfile.TemporaryFile(dir=out.parent) as file:
            self._retrying(lambda: self._fetch("data/release.zip", file))
            try:
                with zipfile.ZipFile(file) as archive:
                    archive.extractall(draft)
            except zipfile.BadZipFile as error:
                raise KionError("The download was damaged on the way. Try again.") from error
        return out

    def local_release(self) -> Path:
        """The release as the server has it now: its download, or else a cached one."""
        stamp, login = self.contest()["release"], Login.stored()
        if login and (known := login.releases.get(stamp)) and Path(known).is_dir():
            return Path(known)
        key = hashlib.sha256(f"{self.server} {stamp}".encode()).hexdigest()[:16]
        cached = cache_folder() / "releases" / key
        return cached if cached.is_dir() else self.download(cached)

    def _fetch(self, path: str, file: BinaryIO) -> None:
        file.seek(0)
        file.truncate()
        with self._http.stream("GET", path) as response:
            self._raise_for_status(response)
            size = int(response.headers.get("content-length", 0)) or None
            with progress("Downloading", size) as advance:
                for chunk in response.iter_bytes():
                    advance(file.write(chunk))

    def _json(self, method: str, path: str, **content: Any) -> Any:
        return self._parse_json(self._send(method, path, **content))

    def _send(self, method: str, path: str, **content: Any) -> httpx.Response:
        return self._retrying(
            lambda: self._raise_for_status(self._http.request(method, path, **content))
        )

    def _retrying(self, attempt: Callable[[], T]) -> T:
        pauses = list(PAUSES)
        while True:
            try:
                return attempt()
            except (httpx.RequestError, _TransientError) as error:
                if pauses and "CERTIFICATE" not in str(error):
                    time.sleep(pauses.pop(0))
                elif isinstance(error, KionError):
                    raise
                else:
                    route = " through your proxy" if self._proxy else ""
                    cause = str(error) or type(error).__name__
                    raise KionError(
                        f"No answer from {self.server}{route}: {cause}. "
                        "Check the address; trying again is safe."
                    ) from error

    def _raise_for_status(self, response: httpx.Response) -> httpx.Response:
        if response.is_success:
            return response
        response.read()
        refusal = _NotFoundError if response.status_code == 404 else KionError
        if response.status_code in _TRANSIENT_STATUSES:
            refusal = _TransientError
        raise refusal("\n".join(map(printable, self._explain(response).splitlines())))

    def _explain(self, response: httpx.Response) -> str:
        """The contest's own message or, where something else answered, a cause and a remedy."""
        with suppress(ValueError, KeyError, TypeError):
            # A bare "Not Found" comes from the web framework, and explains nothing.
            if (detail := str(response.json()["detail"])) != response.reason_phrase:
                return detail
        answer = f"{self.server} answered {response.status_code} {response.reason_phrase}."
        if response.has_redirect_location:
            return f"{answer} It has moved to {response.headers['location']}."
        return f"{answer} {_REMEDIES.get(response.status_code, '')}".rstrip()

    def _parse_json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError as error:
            raise KionError(f"{self.server} is not a kion-kit server. {_WRONG_ADDRESS}") from error


def front_page(url: str) -> str:
    """The contest's address, from that of one of its pages, such as an invitation."""
    address = url.strip().partition("?")[0].rstrip("/")
    if page := _PAGE_URL.fullmatch(address):
        # The contest's own prefix may have a page's name.
        with Client(address) as client:
            try:
                client.contest()
            except KionError:
                return page[1]
    return address


def _is_plain_text(file: BinaryIO) -> bool:
    start = file.read(4)
    file.seek(0)
    return kind_of(start) == "text"
