"""What `kion login` and `kion download` remember."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import platformdirs

from kion_kit.errors import KionError
from kion_kit.support.files import staged


def _path() -> Path:
    return (
        Path(os.environ.get("KION_CONFIG") or platformdirs.user_config_dir("kion-kit"))
        / "login.json"
    )


@dataclass(frozen=True)
class Login:
    server: str
    token: str | None = None
    releases: dict[str, str] = field(default_factory=dict)
    """The folder of the last download, by the server's stamp of that release."""

    @classmethod
    def stored(cls) -> Self | None:
        try:
            return cls(**json.loads(_path().read_text(encoding="utf-8")))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError) as error:
            raise KionError(f"{_path()} is damaged. Run `kion login` again.") from error

    @classmethod
    def current(cls, server: str | None = None) -> Self:
        """The stored token goes only to the server that issued it."""
        login = cls.stored()
        server = (server or os.environ.get("KION_SERVER", "")).strip().rstrip("/")
        if server and (login is None or login.server != server):
            login = cls(server)
        if login is None:
            raise KionError("No server is known. Run `kion login URL` first.")
        return replace(login, token=os.environ.get("KION_TOKEN") or login.token)

    def store(self) -> None:
        with staged(_path()) as draft:
            draft.touch(mode=0o600)
            draft.write_text(json.dumps(asdict(self)), encoding="utf-8")
