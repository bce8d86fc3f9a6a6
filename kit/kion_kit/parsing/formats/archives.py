"""The tables inside one file of a source: an archive's members, or a workbook's sheets."""

import bz2
import gzip
import lzma
import re
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from kion_kit.errors import KionError
from kion_kit.parsing.formats.unpack import (
    TooLarge,
    chunks,
    is_metadata,
    kind_of,
    open_member,
    refusing_damage,
    zip_members,
)
from kion_kit.parsing.formats.workbooks import is_workbook, sheets_as_csv

MAX_FILES = 100_000
MAX_EXPANSION = 200
"""An archive may unpack to so many times its size, or to FREE_BYTES. Logs reach about 20."""
FREE_BYTES = 1 << 27
FORMATS = "csv|tsv|txt|dat|parquet|pq|json|jsonl|ndjson|xlsx|xlsm|ods|gz|bz2|xz|zip|tar|tgz"
_TABLE = rf".*\.({FORMATS}|data|inter|item|user)|part-\d+[^.]*"
_NOT_DATA = (
    r"(readme|licen[cs]e|terms|changelog|stats|simulated|(sample_)?submission|_|~\$).*"
    r"|.*\.(md|pdf|html?|toml|py|ipynb|sh|pl|png|jpe?g|crc)"
)
_SIGNATURES = {
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "tar": rb"(?s).{257}ustar(\0|  \0)",
    "xls": rb"\xd0\xcf\x11\xe0",
}
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
}


@dataclass(frozen=True)
class SourceFile:
    name: str
    """As the user knows it: a path with forward slashes, which may lead into an archive."""
    path: Path
    """Where its unpacked content is."""
    member: str | None = None
    """Its path inside an archive, if it came from one."""
    sheet: str | None = None
    """The sheet of a workbook. `path` then holds the sheet as CSV in UTF-8."""
    is_alone: bool = False
    """Whether it is the source's only table."""

    def __str__(self) -> str:
        return repr(self.full_name)[1:-1]

    @property
    def full_name(self) -> str:
        return f"{self.name}/{self.sheet}" if self.sheet else self.name

    @property
    def short_name(self) -> str:
        """Without the folders above it."""
        return PurePosixPath(self.name).name + (f"/{self.sheet}" if self.sheet else "")

    @property
    def kind(self) -> str:
        """The format, by the content and whatever the name says."""
        with self.path.open("rb") as stream:
            start = stream.read(512)
        if kind_of(start) == "zip" and is_workbook(self.path):
            return "workbook"
        found = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, start))
        return next(found, kind_of(start))

    def matches(self, pattern: str) -> bool:
        """Whether the end of its name fits a pattern like `part-*`, in any letter case."""
        pattern = "*/" + pattern.lower().replace("\\", "/").removeprefix("./").removeprefix("/")
        return any(fnmatchcase(f"/{name.lower()}", pattern) for name in (self.name, self.full_name))


def may_hold_data(name: str) -> bool:
    """Whether a file in a folder or archive is not a README, a licence or a system file."""
    return not (is_metadata(name) or re.fullmatch(_NOT_DATA, PurePosixPath(name.lower()).name))


def is_table(name: str) -> bool:
    """Whether a file in a folder or archive has the name of a format that is read."""
    return may_hold_data(name) and bool(re.fullmatch(_TABLE, PurePosixPath(name.lower()).name))


def unpacked(path: Path, scratch: Path) -> tuple[list[SourceFile], list[str]]:
    """The tables in one file, and the names of an archive's other files.

    An archive may hold compressed files and workbooks, but no other archive.
    """
    if not path.is_file():
        raise KionError(f"{path} is not a file. Save the log to one first.")
    file = SourceFile(path.as_posix(), path)
    unpacker = _Unpacker(scratch, max(FREE_BYTES, MAX_EXPANSION * path.stat().st_size))
    try:
        with refusing_damage():
            members = map(unpacker.decompress, unpacker.members(file))
            files = [sheet for member in members for sheet in unpacker.sheets(member)]
    except TooLarge as error:
        raise KionError(
            f"{file} unpacks to over {MAX_EXPANSION} times its size. Unpack it yourself first."
        ) from error
    except KionError as error:
        raise KionError(f"{file}: {error}") from error
    if any(each.kind in ("zip", "tar", *_DECOMPRESSORS) for each in files):
        raise KionError(f"{file} holds another archive. Unpack it yourself first.")
    return files, unpacker.other_files


@dataclass
class _Unpacker:
    scratch: Path
    allowance: int
    """How many more bytes may be written."""
    other_files: list[str] = field(default_factory=list)

    def decompress(self, file: SourceFile) -> SourceFile:
        if (open_compressed := _DECOMPRESSORS.get(file.kind)) is None:
            return file
        with open_compressed(file.path) as stream:
            return replace(file, path=self._save(chunks(stream, self.allowance)))

    def members(self, file: SourceFile) -> list[SourceFile]:
        if file.kind == "zip":
            with zipfile.ZipFile(file.path) as zipped:
                entries = {entry.filename: entry for entry in zip_members(zipped)}
                sizes = {name: entry.file_size for name, entry in entries.items()}
                return self._extract(file, sizes, lambda name: open_member(zipped, entries[name]))
        file = self.decompress(file)
        if file.kind != "tar":
            return [file]
        with tarfile.open(file.path, "r:") as tar:
            headers = list(islice(tar, MAX_FILES + 1))
            _check_count(len(headers))
            # Links and devices are left out: they could point at files outside the archive.
            files = {each.name.removeprefix("./"): each for each in headers if each.isfile()}
            sizes = {name: each.size for name, each in files.items() if not is_metadata(name)}
            return self._extract(file, sizes, lambda name: tar.extractfile(files[name]))

    def sheets(self, file: SourceFile) -> list[SourceFile]:
        if file.kind != "workbook":
            return [file]
        return [
            replace(file, path=self._save([text.encode()]), sheet=name)
            for name, text in sheets_as_csv(file.path, self.allowance)
        ]

    def _extract(
        self, archive: SourceFile, sizes: dict[str, int], open_named: Callable[[str], Any]
    ) -> list[SourceFile]:
        names = sorted(sizes)
        if len(names) > 1:
            self.other_files = [n for n in names if may_hold_data(n) and not is_table(n)]
            names = list(filter(is_table, names))
        _check_count(len(names))
        if sum(sizes[name] for name in names) > self.allowance:
            raise TooLarge(self.allowance)
        files = []
        for name in names:
            with open_named(name) as stream:
                path = self._save(chunks(stream, self.allowance))
            files.append(SourceFile(f"{archive.name}/{name}", path, member=name))
        return files

    def _save(self, content: Iterable[bytes]) -> Path:
        # The copy's name is ours, so a name in an archive can point nowhere.
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as copy:
            copy.writelines(content)
            self.allowance -= copy.tell()
        return Path(copy.name)


def _check_count(files: int) -> None:
    if files > MAX_FILES:
        raise KionError(f"It has more than the limit of {MAX_FILES:,} files.")
