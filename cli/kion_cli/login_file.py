"""What `kion login` and `kion download` remember."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import platformdirs

from kion_kit.errors import KionError
from kion_kit.support.files import staged


def _path() -> Path:
    return (
        Path(os.environ.get("KION_CONFIG") or platformdirs.user_config_dir("kion-kit"))
        / "login.json"
    )


def _lookup(tokens: dict[str, str], address: str) -> str | None:
    """A browser escapes the letters of an address that are not Latin, and a person does not."""
    return {unquote(known): token for known, token in tokens.items()}.get(unquote(address))


@dataclass(frozen=True)
class Login:
    server: str
    """The address of the last login: a contest's, or a course's."""
    token: str | None = None
    releases: dict[str, str] = field(default_factory=dict)
    """The folders of downloads, by the server's stamp of each release."""
    contest_tokens: dict[str, str] = field(default_factory=dict)
    """By the address of a contest that is in no course."""
    course_tokens: dict[str, str] = field(default_factory=dict)
    """By the address of a course. One token works in all its contests."""

    @classmethod
    def stored(cls) -> Self | None:
        try:
            return cls(**json.loads(_path().read_text(encoding="utf-8")))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError) as error:
            raise KionError(f"{_path()} is damaged. Run `kion login` again.") from error

    @classmethod
    def current(cls, server: str | None = None, contest: str | None = None) -> Self:
        """A stored token goes only to the contest or the course that issued it.

        `contest` names another contest of the same course.
        """
        stored = cls.stored()
        server = (server or os.environ.get("KION_SERVER", "")).strip().rstrip("/")
        if not (login := stored or (cls(server) if server else None)):
            raise KionError("No server is known. Run `kion login URL` first.")
        server = server or login.server
        if contest:
            if not (course := login.course_of(server)):
                raise KionError(
                    "--contest chooses among the contests of a course, and you are not signed in "
                    "to one. Run `kion login` with the contest's address."
                )
            server = f"{course}/{contest}"
        token = os.environ.get("KION_TOKEN") or login._token_for(server)
        return replace(login, server=server, token=token)

    @classmethod
    def remember(cls, server: str, token: str, course: str | None) -> None:
        """Make this the last login, and keep the earlier ones."""
        try:
            login = cls.stored() or cls(server)
        except KionError:
            login = cls(server)  # Signing in again is the remedy for a damaged file.
        tokens = login.course_tokens if course else login.contest_tokens
        login.course_tokens.pop(server, None)
        login.contest_tokens.pop(server, None)
        tokens[course or server] = token
        replace(login, server=server, token=token).store()

    def course_of(self, server: str) -> str | None:
        """The address of the known course that this address is, or is a contest of."""
        if _lookup(self.contest_tokens, server):
            return None
        candidates = (server, server.rpartition("/")[0])
        return next((each for each in candidates if _lookup(self.course_tokens, each)), None)

    def _token_for(self, server: str) -> str | None:
        if server == self.server:
            return self.token
        if course := self.course_of(server):
            return _lookup(self.course_tokens, course)
        return _lookup(self.contest_tokens, server)

    def with_download(self, stamp: str, folder: Path) -> Self:
        """A folder's name may have been used for another contest's data before."""
        others = {known: path for known, path in self.releases.items() if path != str(folder)}
        return replace(self, releases=others | {stamp: str(folder)})

    def store(self) -> None:
        with staged(_path()) as draft:
            draft.touch(mode=0o600)
            draft.write_text(json.dumps(asdict(self)), encoding="utf-8")
