"""From a SOURCE to its files, sorted into the log and its side tables."""

import glob
import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from kion_kit.errors import KionError
from kion_kit.parsing.formats.archives import (
    FORMATS,
    MAX_FILES,
    SourceFile,
    is_table,
    may_hold_data,
    unpacked,
)
from kion_kit.parsing.formats.columns import listed
from kion_kit.release.download import locate

SIMULATED = "SIMULATED.txt"
_ITEMS = "items?|movies|products|articles|tracks|business(es)?|info"
# What a file holds, by its name without the extension. The first pattern that fits decides.
_CONTENTS = {
    "log": r"(.*[\W_])?(interactions|inter|ratings)([\W_\d].*)?",
    "user": r"(.*[\W_])?(users?|customers)(_en|[\W_](info|features|metadata))?",
    "item": rf"(.*[\W_])?({_ITEMS})(_en|[\W_](features|metadata))?|meta_.*",
}


@dataclass(frozen=True)
class SourceFiles:
    log: list[SourceFile]
    users: SourceFile | None = None
    items: SourceFile | None = None
    skipped: list[str] = field(default_factory=list)
    """The names of the files that may hold data and are not read."""
    copies: list[str] = field(default_factory=list)
    """The names of the files that are not read because they repeat another."""
    simulated: bool = False


def gather(source: str | Path, scratch: Path, table: str | None = None) -> SourceFiles:
    """Archives are unpacked into `scratch`. `table` is a pattern for the log's file names."""
    found, other_files = _tables_in(source, scratch)
    simulated = (_folder_of(found[0]) / SIMULATED).exists()
    chosen = [file for file in found if table and file.matches(table)]
    if table and not chosen:
        names = listed([file.short_name for file in found])
        raise KionError(f"--table: {table!r} is none of {names}.")
    if len(found) == 1:
        return SourceFiles(
            [replace(found[0], is_alone=True)], skipped=other_files, simulated=simulated
        )
    others = _without_copies(_except(found, chosen))
    log = _without_copies(chosen) or _log_among(others)
    sides = _except(others, log)
    users, items = (
        _sole([file for file in sides if _content_of(file) == role]) for role in ("user", "item")
    )
    skipped = [file.short_name for file in sides if file not in (users, items)]
    copies = [file.short_name for file in _except(found, log + others)]
    return SourceFiles(log, users, items, skipped + other_files, copies, simulated)


def sole_table(path: Path, scratch: Path) -> SourceFile:
    """The file of `--users`, `--items` or `--test`. Of a workbook, that is the first sheet."""
    files, _ = _tables_in(path, scratch)
    if (file := _sole(files)) is None:
        raise KionError(f"{path} must hold one table, but has {len(files)}.")
    return file


def _except(files: list[SourceFile], unwanted: list[SourceFile]) -> list[SourceFile]:
    excluded = set(unwanted)
    return [file for file in files if file not in excluded]


def _sole(files: list[SourceFile]) -> SourceFile | None:
    """The one file, or the first sheet of the one workbook."""
    return files[0] if len({file.name for file in files}) == 1 else None


def _log_among(files: list[SourceFile]) -> list[SourceFile]:
    if len(files) == 1:
        return files
    named = [file for file in files if _content_of(file) == "log"]
    log = named or [file for file in files if _content_of(file) is None]
    if not log:
        names = listed([file.short_name for file in files])
        raise KionError(f"Which of {names} is the log? Name it with --table.")
    # A workbook beside plain files is most often a report about them.
    return [file for file in log if file.sheet is None] or log


def _content_of(file: SourceFile) -> str | None:
    """`log`, `user` or `item`, where the name of the sheet or else of the file says so."""
    names = (file.sheet or "").lower(), PurePosixPath(_stem(file.name)).name
    fitting = (
        content
        for name in names
        for content, pattern in _CONTENTS.items()
        if re.fullmatch(pattern, name)
    )
    return next(fitting, None)


def _folder_of(file: SourceFile) -> Path:
    """The folder on disk that holds the file, or its archive."""
    return Path(file.name.removesuffix(f"/{file.member}")).parent


def _stem(name: str) -> str:
    return re.sub(rf"(\.({FORMATS}))+$", "", name.lower())


def _without_copies(files: list[SourceFile]) -> list[SourceFile]:
    """Each table once, although it may also be there packed, in another format or renamed."""
    # Loose files come first, and so are the ones kept: the user may have corrected them.
    preferred = sorted(files, key=lambda file: (file.member is not None, file.sheet is not None))
    loose = [PurePosixPath(file.name).parts for file in files if file.member is None]
    loose_endings = {parts[start:] for parts in loose for start in range(len(parts))}
    sizes = Counter(file.path.stat().st_size for file in files)
    kept, name_of_stem, digests = set(), dict[str, str](), set()
    for file in preferred:
        if file.member and PurePosixPath(file.member).parts in loose_endings:
            continue
        if name_of_stem.setdefault(_stem(file.name), file.name) != file.name:
            continue
        size = file.path.stat().st_size
        if size and sizes[size] > 1:
            with file.path.open("rb") as stream:
                digest = (_content_of(file), hashlib.file_digest(stream, "sha256").digest())
            if digest in digests:
                continue
            digests.add(digest)
        kept.add(file)
    return [file for file in files if file in kept]


def _tables_in(source: str | Path, scratch: Path) -> tuple[list[SourceFile], list[str]]:
    """The source's tables, and the names of its files in formats that are not read."""
    paths, other_files = _paths(source)
    files = []
    for path in paths:
        tables, others = unpacked(path, scratch)
        files += tables
        other_files += others
    if not files:
        raise KionError(_no_table(source, other_files))
    return files, other_files


def _paths(source: str | Path) -> tuple[list[Path], list[str]]:
    place = locate(source)
    if place.is_dir():
        found = place.rglob("*")
    elif place.exists():
        return [place], []
    else:
        found = (Path(name) for name in glob.iglob(str(place), recursive=True))  # noqa: PTH207
    paths, other_files, is_folder = [], [], place.is_dir()
    for path in filter(Path.is_file, found):
        name = path.relative_to(place).as_posix() if is_folder else path.name
        if not is_folder or is_table(name):
            paths.append(path)
        elif may_hold_data(name):
            other_files.append(name)
        if len(paths) > MAX_FILES:
            raise KionError(f"{source} has more than the limit of {MAX_FILES:,} files.")
    if not paths:
        missing = f"There is no file or folder at {str(source)!r}. Check the path."
        raise KionError(_no_table(source, other_files) if is_folder else missing)
    return sorted(paths), sorted(other_files)


def _no_table(source: str | Path, other_files: list[str]) -> str:
    unread = f" It has {listed(other_files)}, in no format that is known." if other_files else ""
    return f"{source} holds no table.{unread}"
