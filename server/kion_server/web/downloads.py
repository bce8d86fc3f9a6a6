"""The release's files, and the archive and data report that are made from them once."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from kion_kit.release import Release
from kion_kit.support.files import staged
from kion_kit.support.translation import _
from kion_server.contest import Contest
from kion_server.messages.errors import NotFound
from kion_server.storage.files import new_zip

ARCHIVE = "release.zip"


def files(contest: Contest) -> dict[str, Path]:
    """By name. A link could lead into `hidden/`, so links are left out."""
    return {
        path.name: path
        for path in sorted((contest.folder / "release").iterdir())
        if path.is_file() and not path.is_symlink() and not path.name.startswith(".")
    }


def stamp(contest: Contest) -> str:
    """Changes when a file of the release does."""
    facts = [(name, p.stat().st_size, p.stat().st_mtime_ns) for name, p in files(contest).items()]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def file(contest: Contest, name: str) -> Path:
    if name == ARCHIVE:
        return _made_once(contest, ARCHIVE, lambda draft: _pack(contest, draft))
    if path := files(contest).get(name):
        return path
    raise NotFound(_("The release has no such file."))


def report(contest: Contest) -> Path:
    def write(draft: Path) -> None:
        from kion_kit.report import data_report  # Matplotlib is slow to import.

        draft.write_text(data_report(Release.load(contest.folder / "release")), encoding="utf-8")

    return _made_once(contest, "report.html", write)


def _pack(contest: Contest, draft: Path) -> None:
    with new_zip(draft) as archive:
        for name, path in files(contest).items():
            archive.write(path, name)


def _made_once(contest: Contest, name: str, write: Callable[[Path], None]) -> Path:
    """Cached under `server/cache/` until a file of the release changes."""
    path = contest.home / "cache" / f"{stamp(contest)}-{name}"
    if not path.exists():
        with contest.lock(name):
            if not path.exists():
                for outdated in path.parent.glob(f"*-{name}"):
                    outdated.unlink()
                with staged(path) as draft:
                    write(draft)
    return path
