"""How the server writes files: private, and on the disk before anyone is told of them."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from kion_kit.files import staged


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
