"""How the server writes files: private, and on the disk before anyone is told of them."""

import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kion_kit.support.files import staged

RESERVE_BYTES = 4 << 20
_WORKING_ROOM = 128 << 10
"""Enough for SQLite to open its database and commit one of the organiser's actions."""


def balance_reserve(path: Path) -> None:
    """Hold some disk space in a ballast file, and give a part of it up when the disk is full."""
    free = shutil.disk_usage(path.parent).free
    held = path.stat().st_size if path.exists() else 0
    # The reserve is only a help, so a failure to keep it must stop nothing.
    with suppress(OSError):
        if free < _WORKING_ROOM and held:
            os.truncate(path, max(0, held - _WORKING_ROOM))
        elif held < RESERVE_BYTES and free > 2 * RESERVE_BYTES:
            # Zeros would take no room on a file system that compresses.
            path.write_bytes(os.urandom(_WORKING_ROOM) * (RESERVE_BYTES // _WORKING_ROOM))


def private_file(path: Path) -> BinaryIO:
    """A new file that only its owner can read."""
    path.touch(mode=0o600, exist_ok=False)
    return path.open("wb")


def new_zip(target: Path | BinaryIO) -> zipfile.ZipFile:
    """Packed for speed; a file dated before 1980 is given that year."""
    return zipfile.ZipFile(
        target, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    )


def sync(path: Path) -> None:
    """Put a file, and its name in its folder, on the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """Write a private file that appears whole and is on the disk when the block ends."""
    with staged(path) as draft, private_file(draft) as file:
        yield file
    sync(path)
