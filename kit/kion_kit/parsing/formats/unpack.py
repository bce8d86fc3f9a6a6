"""Opening a log's or a submission's gzip or zip, under a size limit."""

import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Literal

from kion_kit.errors import KionError
from kion_kit.support.translation import _

Kind = Literal["zip", "gzip", "parquet", "text"]
_MAGIC: dict[bytes, Kind] = {
    b"PK\3\4": "zip",
    b"PK\5\6": "zip",
    b"\x1f\x8b": "gzip",
    b"PAR1": "parquet",
}


class TooLarge(KionError):
    """The content is over the size limit, before or after unpacking."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"The file holds more than the limit of {limit / 2**20:,.0f} MB.")


def kind_of(start: bytes) -> Kind:
    """What a file is by its first four bytes, whatever its name says."""
    return next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), "text")


def is_metadata(name: str) -> bool:
    """Whether a path inside an archive or folder is a system file, not one of the user's."""
    parts = PurePosixPath(name.replace("\\", "/").lower()).parts
    system_files = ("__macosx", "thumbs.db", "desktop.ini")
    return any(part in system_files or (part.startswith(".") and part != "..") for part in parts)


def zip_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """The user's files, at any depth."""
    members = archive.infolist()
    if any(info.filename == "[Content_Types].xml" for info in members):
        raise KionError(_("This is a workbook, a spreadsheet's own format. Save it as CSV UTF-8."))
    return [
        info for info in members if not (info.filename[-1:] in "/" or is_metadata(info.filename))
    ]


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # Python unpacks bzip2 and LZMA members with no bound on the output.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise KionError(_("The zip uses an unusual method. Pack it with the default, Deflate."))
    return archive.open(member)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn the many ways in which an archive fails to open into one message."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        tarfile.TarError,
        lzma.LZMAError,
        zlib.error,
        EOFError,
        RuntimeError,  # a password, or a packing method that Python lacks
        ValueError,
        OverflowError,
        OSError,
    ) as error:
        # A failing disk has an error number; a seek to a damaged offset has EINVAL's.
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise
        raise KionError(
            _("The archive is damaged, cut off or protected by a password. Pack it again.")
        ) from error


def chunks(stream: IO[bytes] | gzip.GzipFile, limit: int) -> Iterator[bytes]:
    """The stream's content, stopping with TooLarge as soon as it passes `limit` bytes."""
    size = 0
    while chunk := stream.read(1 << 20):
        size += len(chunk)
        if size > limit:
            raise TooLarge(limit)
        yield chunk
