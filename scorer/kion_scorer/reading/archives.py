"""Open a submission's gzip or zip as a stream, so that it is never unpacked into memory."""

import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from kion_kit.parsing.formats import unpack
from kion_kit.parsing.formats.unpack import kind_of, zip_members
from kion_kit.support.translation import _
from kion_scorer.errors import SubmissionError, TooLargeError, shown
from kion_scorer.reading.rows import SizeLimits

_MAX_READ_BYTES = 4 << 20


class _BoundedArchive(io.BufferedReader):
    """Refuses archives that are slow to open, before any content is unpacked.

    `zipfile` would load a listing of millions of files in one read, and `gzip` would read endless
    headers and padding a few bytes at a time.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._reads_left = 10_000 + path.stat().st_size // 2048

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0 or (size or 0) > _MAX_READ_BYTES:
            raise TooLargeError(_("The archive has too many parts. Pack the one file alone."))
        return super().read(size)


@contextmanager
def open_unpacked(path: Path, limits: SizeLimits) -> Iterator[IO[bytes]]:
    """The file itself, or what is in its gzip or zip. The caller must limit the size."""
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        if path.stat().st_size > limits.file_bytes:
            raise limits.too_large_error()
        if file_kind(stream) in ("zip", "gzip"):
            stream = stack.enter_context(_BoundedArchive(path))
        if file_kind(stream) == "zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            stream = stack.enter_context(open_member(archive, _only_member(archive), limits))
        if file_kind(stream) == "gzip":
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
        if file_kind(stream) in ("zip", "gzip"):
            raise SubmissionError(_("The archive holds another archive. Pack the file once."))
        yield stream


def file_kind(stream: IO[bytes]) -> str:
    return kind_of(cast(io.BufferedReader, stream).peek(4))


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, limits: SizeLimits) -> IO[bytes]:
    if member.file_size > limits.file_bytes:
        raise limits.too_large_error()
    return unpack.open_member(archive, member)


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = zip_members(archive)
    if len(members) != 1:
        names = "".join(f" {shown(member.filename)}" for member in members[:5])
        raise SubmissionError(
            _(
                "The zip must hold one table, but has %(count)s files:%(names)s",
                count=len(members),
                names=names,
            )
        )
    return members[0]
