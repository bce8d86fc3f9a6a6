"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from kion_kit.errors import KionError


def cache_folder() -> Path:
    """Downloads and model arrays live here; `KION_CACHE` moves it."""
    return Path(os.environ.get("KION_CACHE") or platformdirs.user_cache_dir("kion-kit"))


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix is kept for writers that choose a format by it.
    draft = target.parent / f".draft-{secrets.token_hex(4)}-{target.name}"
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rmdir()  # Windows cannot rename onto a folder, even an empty one.
        draft.replace(target)
    except OSError as error:
        error.strerror = error.strerror or str(error)  # Polars gives only a message.
        if error.filename is None or str(error.filename).startswith(str(draft)):
            error.filename = str(target)
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        elif draft.exists():
            draft.unlink()


def refuse_existing(folder: Path) -> None:
    """A folder that is about to be made may be absent or empty, but is never overwritten."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise KionError(f"{folder} already exists, and is never overwritten. Choose another --out.")
    if folder.resolve() == Path.cwd():
        raise KionError("--out must name a new folder, not the one that you are in.")
