"""Where a command that reads a release may write its results."""

import tempfile
from pathlib import Path

from kion_kit.errors import KionError
from kion_kit.release.folder import find_release


def check_places(source: str | Path, *places: Path | None) -> None:
    """Refuse, before any long work, a place that cannot be written or lies in a release."""
    release = find_release(source)
    for place in filter(None, places):
        if release is not None and place.resolve().is_relative_to(Path(release).resolve()):
            raise KionError(f"{place} is inside the release, which is handed out. Write elsewhere.")
        if place.is_dir() and any(place.iterdir()):
            raise KionError(f"{place} is a folder that is not empty.")
        try:
            tempfile.TemporaryFile(
                dir=next(each for each in place.resolve().parents if each.exists())
            ).close()
        except OSError as error:
            raise KionError(f"Cannot write {place}: {error.strerror}.") from error
