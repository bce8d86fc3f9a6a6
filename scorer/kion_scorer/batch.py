"""Score many files, a folder or a course's zip, and rank them on one board."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl

from kion_kit.errors import KionError
from kion_kit.unpack import is_metadata, refusing_damage, zip_members
from kion_scorer.evaluation import Evaluator, Groups
from kion_scorer.packing import open_member
from kion_scorer.rows import Limits
from kion_scorer.significance import interval, paired

TABLES = (".csv", ".tsv", ".gz", ".zip", ".parquet", ".pq")

_COLUMNS = {
    "rank": pl.Int64,
    "file": pl.String,
    **dict.fromkeys(["score", "low", "high", "hot", "cold"], pl.Float64),
    **dict.fromkeys(["difference", "difference_low", "difference_high", "p_value"], pl.Float64),
    **dict.fromkeys(["same_as", "notices", "error"], pl.String),
}


@dataclass(frozen=True)
class Entry:
    """A file on disk, or one inside an open archive."""

    name: str
    place: Path | tuple[zipfile.ZipFile, zipfile.ZipInfo]

    @contextmanager
    def path(self, limits: Limits) -> Iterator[Path]:
        if isinstance(self.place, Path):
            yield self.place
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / "submission"
            with (
                refusing_damage(),
                open_member(*self.place, limits) as packed,
                copy.open("wb") as file,
            ):
                shutil.copyfileobj(packed, file)
            yield copy


@dataclass(frozen=True)
class Result:
    """One file's scores or, where it was refused, the reason."""

    name: str
    error: str | None = None
    scores: dict[str, Groups] = field(default_factory=dict)
    notices: Sequence[str] = ()
    fingerprint: str = ""
    # Most users score zero, so only the others are held until every file is scored.
    scoring_users: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int32))
    their_values: np.ndarray = field(default_factory=lambda: np.empty(0))

    def lead_values(self, users: int) -> np.ndarray:
        values = np.zeros(users)
        values[self.scoring_users] = self.their_values
        return values


@contextmanager
def find_entries(paths: Sequence[Path]) -> Iterator[tuple[list[Entry], list[str]]]:
    """The submissions in these paths, and the names of the files in them that are not tables."""
    entries: list[Entry] = []
    skipped: list[str] = []
    with ExitStack() as archives:
        for path in dict.fromkeys(paths):
            inside = _inside(path, archives)
            tables = [each for each in inside if PurePosixPath(each.name.lower()).suffix in TABLES]
            if path.is_dir() and not tables:
                raise KionError(f"{path} holds no file that ends in {', '.join(TABLES)}.")
            entries += tables or [Entry(_readable(path), path)]
            if tables:
                names = {each.name for each in tables}
                skipped += [each.name for each in inside if each.name not in names]
        yield entries, skipped


def _inside(path: Path, archives: ExitStack) -> list[Entry]:
    if path.is_dir():
        files = (file for file in sorted(path.rglob("*")) if file.is_file())
        kept = (file for file in files if not is_metadata(str(file.relative_to(path))))
        return [Entry(_readable(file), file) for file in kept]
    if not path.is_file() or path.suffix.lower() != ".zip":
        return []
    try:
        with refusing_damage():
            archive = archives.enter_context(zipfile.ZipFile(path))
            members = sorted(zip_members(archive), key=lambda member: member.filename)
    except (KionError, OSError):
        # As a single submission it gets its own row, with the reason.
        return []
    entries = [Entry(f"{_readable(path)}/{each.filename}", (archive, each)) for each in members]
    return entries if len(entries) > 1 else []


def _readable(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")


def score_entry(evaluator: Evaluator, entry: Entry, board: str, lenient: bool = False) -> Result:
    try:
        with entry.path(evaluator.checker.reader.limits) as path:
            submission = evaluator.check(path, lenient)
    except KionError as error:
        return Result(entry.name, error=str(error))
    except OSError as error:
        return Result(entry.name, error=f"Cannot read it: {error.strerror or error}.")
    values = evaluator.lead_values(submission, board)
    scoring = np.flatnonzero(values).astype(np.int32)
    return Result(
        entry.name,
        scores=evaluator.score(submission),
        notices=submission.notices,
        fingerprint=submission.fingerprint,
        scoring_users=scoring,
        their_values=values[scoring],
    )


def ranking(evaluator: Evaluator, results: Sequence[Result], board: str) -> pl.DataFrame:
    """A row for each file, best first and refused last, ending in every metric of every board."""
    metric, users = evaluator.manifest.metric_label, evaluator.board_users[board]

    def lead(result: Result) -> float:
        return result.scores[board]["all"][metric] or 0.0

    scored = sorted((each for each in results if each.error is None), key=lead, reverse=True)
    best = scored[0].lead_values(users) if scored else np.empty(0)
    ranks: dict[float, int] = {}
    twins: dict[str, list[str]] = {}
    for result in scored:
        twins.setdefault(result.fingerprint, []).append(result.name)
    rows: list[dict[str, object]] = []
    for place, result in enumerate(scored, start=1):
        values = result.lead_values(users)
        (low, high), gap = interval(values), paired(values, best)
        rows.append(
            {
                "rank": ranks.setdefault(lead(result), place),
                "file": result.name,
                "score": lead(result),
                "low": low,
                "high": high,
                "hot": result.scores[board]["hot"][metric],
                "cold": result.scores[board]["cold"][metric],
                "difference": gap.mean,
                "difference_low": gap.low,
                "difference_high": gap.high,
                "p_value": gap.p_value,
                "same_as": next((n for n in twins[result.fingerprint] if n != result.name), None),
                "notices": " ".join(result.notices) or None,
                **_flat(result.scores),
            }
        )
    rows += [{"file": each.name, "error": each.error} for each in results if each.error is not None]
    metrics = dict.fromkeys(_flat(scored[0].scores) if scored else (), pl.Float64)
    return pl.DataFrame(rows, schema=_COLUMNS | metrics)


def _flat(scores: dict[str, Groups]) -> dict[str, float | None]:
    return {
        f"{board} {group} {metric}": value
        for board, groups in scores.items()
        for group, metrics in groups.items()
        for metric, value in metrics.items()
    }
