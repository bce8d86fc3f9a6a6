"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Downloads and model arrays live here; `KION_CACHE` moves it."""
    return Path(os.environ.get("KION_CACHE") or platformdirs.user_cache_dir("kion-kit"))


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix is kept for writers that choose a format by it.
    draft = target.with_name(f".draft-{secrets.token_hex(4)}-{target.name}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(target)
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        elif draft.exists():
            draft.unlink()
