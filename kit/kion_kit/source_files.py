"""From a SOURCE to its files: unpacked, and sorted into the log and its side tables."""

import glob
import gzip
import re
import tempfile
import zipfile
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO

from kion_kit.columns import listed
from kion_kit.download import locate
from kion_kit.errors import KionError
from kion_kit.unpack import (
    Kind,
    TooLarge,
    chunks,
    is_metadata,
    kind_of,
    open_member,
    refusing_damage,
    zip_members,
)

SIMULATED = "SIMULATED.txt"
MAX_FILES = 100_000
MAX_EXPANSION = 200
"""An archive may unpack to so many times its size, or to FREE_BYTES. Logs reach about 20."""
FREE_BYTES = 1 << 27
_TABLE = r".*\.(csv|tsv|txt|dat|data|parquet|pq|json|inter|item|user|gz|zip)|part-\d+[^.]*"
_NOT_TABLE = r"(readme|licen[cs]e|terms|changelog|stats|simulated|(sample_)?submission|_).*"
_USERS = r"(.*[\W_])?(users?|customers)(_en|[\W_](info|features|metadata))?"
_ITEMS = r"(.*[\W_])?(items?|movies|products|articles|tracks|info)(_en|[\W_](features|metadata))?"
_LOG = r"(.*[\W_])?(interactions|inter|ratings)([\W_\d].*)?"


@dataclass(frozen=True)
class SourceFile:
    name: str
    """As the user knows it: a path, which may lead into an archive."""
    path: Path
    """Where its unpacked content is."""

    def __str__(self) -> str:
        return repr(self.name)[1:-1]

    @property
    def kind(self) -> Kind:
        with self.path.open("rb") as stream:
            return kind_of(stream.read(4))

    def is_named(self, pattern: str) -> bool:
        name = PurePosixPath(self.name.lower()).name
        stem = re.sub(r"(\.(csv|tsv|txt|dat|parquet|pq|gz|zip))+$", "", name)
        return bool(re.fullmatch(pattern, stem))


@dataclass(frozen=True)
class SourceFiles:
    log: list[SourceFile]
    users: SourceFile | None = None
    items: SourceFile | None = None
    skipped: list[SourceFile] = field(default_factory=list)
    simulated: bool = False


def gather(source: str | Path, scratch: Path, table: str | None = None) -> SourceFiles:
    """Archives are unpacked into `scratch`. `table` is a pattern for the log's file names."""
    paths = _paths(source)
    files = [file for path in paths for file in unpacked(path, scratch)]
    simulated = (paths[0].parent / SIMULATED).exists()
    if not files:
        raise KionError(f"{source} holds no table.")
    chosen = [file for file in files if table and _fits(file, table)]
    if table and not chosen:
        raise KionError(f"--table: {table!r} is none of {listed([file.name for file in files])}.")
    if len(files) == 1:
        return SourceFiles(files, simulated=simulated)
    others = [file for file in files if file not in chosen] if chosen else files
    sides = [file for file in others if not file.is_named(_LOG)]
    users = [file for file in sides if file.is_named(_USERS)]
    items = [file for file in sides if file.is_named(_ITEMS) and not file.is_named(_USERS)]
    parts = [file for file in files if file not in users + items]
    log = chosen or [file for file in parts if file.is_named(_LOG)] or parts
    if not log:
        names = listed([file.name for file in files])
        raise KionError(f"Which of {names} is the log? Name it with --table.")
    user_table, item_table = (found[0] if len(found) == 1 else None for found in (users, items))
    used = {*log, user_table, item_table}
    skipped = [file for file in files if file not in used]
    return SourceFiles(log, user_table, item_table, skipped, simulated)


def sole_table(path: Path, scratch: Path) -> SourceFile:
    """The file of `--users` or `--items`."""
    files = [file for each in _paths(path) for file in unpacked(each, scratch)]
    if len(files) != 1:
        raise KionError(f"{path} must hold one table, but has {len(files)}.")
    return files[0]


def _fits(file: SourceFile, pattern: str) -> bool:
    return fnmatchcase(f"/{file.name.lower()}", f"*/{pattern.lower()}")


def _paths(source: str | Path) -> list[Path]:
    place = locate(source)
    if place.is_dir():
        found = (path for path in place.rglob("*") if _is_table(path.relative_to(place).as_posix()))
    elif place.exists():
        return [place]
    else:
        found = (Path(name) for name in glob.iglob(str(place), recursive=True))  # noqa: PTH207
    paths = []
    for path in filter(Path.is_file, found):
        paths.append(path)
        if len(paths) > MAX_FILES:
            raise KionError(f"{source} has more than the limit of {MAX_FILES:,} files.")
    if not paths:
        raise KionError(f"{source} holds no table." if place.exists() else f"There is no {source}.")
    return sorted(paths)


def _is_table(name: str) -> bool:
    base = PurePosixPath(name.lower()).name
    wanted = re.fullmatch(_TABLE, base) and not re.fullmatch(_NOT_TABLE, base)
    return bool(wanted) and not is_metadata(name)


def unpacked(path: Path, scratch: Path) -> list[SourceFile]:
    """The tables in one file. A zip may hold gzip files, but no archive goes deeper."""
    if not path.is_file():
        raise KionError(f"{path} is not a file. Save the log to one first.")
    file = SourceFile(str(path), path)
    unpacker = _Unpacker(scratch, max(FREE_BYTES, MAX_EXPANSION * path.stat().st_size))
    try:
        with refusing_damage():
            files = unpacker.unzip(file) if file.kind == "zip" else [file]
            files = [unpacker.gunzip(each) if each.kind == "gzip" else each for each in files]
    except TooLarge as error:
        raise KionError(
            f"{file} unpacks to over {MAX_EXPANSION} times its size. Unpack it yourself first."
        ) from error
    except KionError as error:
        raise KionError(f"{file}: {error}") from error
    if any(each.kind in ("zip", "gzip") for each in files):
        raise KionError(f"{file} holds another archive. Unpack it yourself first.")
    return files


@dataclass
class _Unpacker:
    scratch: Path
    allowance: int

    def gunzip(self, file: SourceFile) -> SourceFile:
        with gzip.open(file.path) as stream:
            return self._saved(file.name, stream)

    def unzip(self, file: SourceFile) -> list[SourceFile]:
        with zipfile.ZipFile(file.path) as archive:
            members = sorted(zip_members(archive), key=lambda member: member.filename)
            if len(members) > 1:
                members = [member for member in members if _is_table(member.filename)]
            if len(members) > MAX_FILES:
                raise KionError(f"It has more than the limit of {MAX_FILES:,} files.")
            if sum(member.file_size for member in members) > self.allowance:
                raise TooLarge(self.allowance)
            files = []
            for member in members:
                with open_member(archive, member) as stream:
                    files.append(self._saved(f"{file.name}/{member.filename}", stream))
            return files

    def _saved(self, name: str, stream: IO[bytes] | gzip.GzipFile) -> SourceFile:
        # The copy's name is ours, so a name in an archive can point nowhere.
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as copy:
            copy.writelines(chunks(stream, self.allowance))
            self.allowance -= copy.tell()
        return SourceFile(name, Path(copy.name))
