"""`hidden/`: the labels, the id maps and the secret, readable by their owner alone."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from kion_kit.errors import KionError
from kion_kit.manifest import BOARDS
from kion_kit.release.labels import Labels
from kion_kit.support.files import staged

HIDDEN = "hidden"
BOARD = "board"
_LABELS = "labels.parquet"


@dataclass(frozen=True)
class Key:
    """What it takes to cut the same competition again from a corrected log."""

    secret: bytes
    options: str
    """The options of the split, as JSON."""
    users: pl.DataFrame
    """`source_id`, the published `user_id`, and each target's `board` where users are divided."""
    items: pl.DataFrame
    """`source_id` and the published `item_id`."""


def read_labels(competition: str | Path, file: str = _LABELS) -> Labels:
    pairs = _read_table(competition, file)
    return {board: pairs.filter(pl.col(BOARD) == board).drop(BOARD) for board in BOARDS}


def read_original_labels(competition: str | Path) -> Labels:
    """The labels as the split wrote them, before any correction."""
    is_corrected = Path(competition, HIDDEN, _kept_name(1)).exists()
    return read_labels(competition, _kept_name(1) if is_corrected else _LABELS)


def write_labels(competition: str | Path, labels: Labels) -> None:
    """Both boards are in one file, so they change together or not at all."""
    boards = [pairs.with_columns(pl.lit(board).alias(BOARD)) for board, pairs in labels.items()]
    with staged(_private_file(competition, _LABELS)) as draft:
        _write_privately(draft, _as_parquet(pl.concat(boards, how="vertical_relaxed")))


def replace_labels(competition: str | Path, labels: Labels) -> None:
    """Write new labels, and keep the old ones for `restore_kept_labels`."""
    kept = _kept_name(_last_kept_number(competition) + 1)
    with staged(_private_file(competition, kept)) as draft:
        _write_privately(draft, _existing_file(competition, _LABELS).read_bytes())
    try:
        write_labels(competition, labels)
    except OSError:
        _private_file(competition, kept).unlink()
        raise


def read_kept_labels(competition: str | Path) -> Labels:
    """The labels as they were before the last `replace_labels` that is not undone."""
    return read_labels(competition, _last_kept_name(competition))


def restore_kept_labels(competition: str | Path) -> None:
    kept = _existing_file(competition, _last_kept_name(competition))
    kept.replace(_private_file(competition, _LABELS))


def _kept_name(number: int) -> str:
    return f"labels-before-{number}.parquet"


def _last_kept_number(competition: str | Path) -> int:
    names = (path.name for path in Path(competition, HIDDEN).iterdir())
    found = (re.fullmatch(r"labels-before-(\d+)\.parquet", name) for name in names)
    return max((int(match[1]) for match in found if match), default=0)


def _last_kept_name(competition: str | Path) -> str:
    if number := _last_kept_number(competition):
        return _kept_name(number)
    raise KionError("There is no correction of the labels to undo.")


def read_secret(competition: str | Path) -> bytes:
    return _existing_file(competition, "secret").read_bytes()


def read_key(competition: str | Path) -> Key:
    return Key(
        read_secret(competition),
        _existing_file(competition, "options.json").read_text(encoding="utf-8"),
        _read_table(competition, "user_ids.parquet"),
        _read_table(competition, "item_ids.parquet"),
    )


def write_key(competition: Path, key: Key) -> None:
    files = {
        "secret": key.secret,
        "options.json": key.options.encode(),
        "user_ids.parquet": _as_parquet(key.users),
        "item_ids.parquet": _as_parquet(key.items),
    }
    for name, content in files.items():
        _write_privately(_private_file(competition, name), content)


def _as_parquet(table: pl.DataFrame) -> bytes:
    # Left to write the file itself, Polars reports a full disk as a fault in the format.
    buffer = io.BytesIO()
    table.write_parquet(buffer, compression="lz4")
    return buffer.getvalue()


def _write_privately(path: Path, content: bytes) -> None:
    path.touch(mode=0o600)
    path.write_bytes(content)


def _private_file(competition: str | Path, name: str) -> Path:
    folder = Path(competition) / HIDDEN
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / name


def _existing_file(competition: str | Path, name: str) -> Path:
    path = Path(competition) / HIDDEN / name
    if not path.is_file():
        raise KionError(
            f"{competition} has no {HIDDEN}/{name}. Name the folder that `kion split` made; "
            "a release alone has no answers."
        )
    return path


def _read_table(competition: str | Path, name: str) -> pl.DataFrame:
    path = _existing_file(competition, name)
    try:
        return pl.read_parquet(path, glob=False)
    except pl.exceptions.PolarsError as error:
        raise KionError(f"{path} is damaged. Restore it from a backup.") from error
