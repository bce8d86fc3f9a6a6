"""Score many files, a folder or a course's zip, and rank them on one board."""

import shutil
import tempfile
import unicodedata
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from kion_kit.errors import KionError
from kion_kit.parsing.formats.unpack import is_metadata, refusing_damage, zip_members
from kion_kit.support.progress import progress
from kion_scorer.checking import Submission
from kion_scorer.evaluation import Evaluator, Groups
from kion_scorer.intervals import Score
from kion_scorer.reading.archives import open_member
from kion_scorer.reading.rows import SizeLimits
from kion_scorer.significance import paired

if TYPE_CHECKING:
    from kion_scorer.beyond_accuracy import BeyondAccuracy

TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".zip", ".parquet", ".pq")

_COLUMNS = {
    "rank": pl.Int64,
    "file": pl.String,
    **dict.fromkeys(["score", "low", "high", "hot", "cold"], pl.Float64),
    **dict.fromkeys(["difference", "difference_low", "difference_high", "p_value"], pl.Float64),
    **dict.fromkeys(["same_as", "notices", "error"], pl.String),
}


@dataclass(frozen=True)
class SubmissionFile:
    """A file on disk, or one inside an open archive."""

    name: str
    location: Path | tuple[zipfile.ZipFile, zipfile.ZipInfo]

    @property
    def is_table(self) -> bool:
        return self.name.lower().endswith(TABLE_SUFFIXES)

    @contextmanager
    def path(self, limits: SizeLimits) -> Iterator[Path]:
        if isinstance(self.location, Path):
            yield self.location
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / "submission"
            with (
                refusing_damage(),
                open_member(*self.location, limits) as packed,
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
    lead: dict[str, Score] = field(default_factory=dict)
    """The leading metric on the chosen board, for `all`, `hot` and `cold` users."""
    submission: Submission | None = None
    """Lists take much memory, so only those of the best files are kept."""
    # Most users score zero, so only the others are held until every file is scored.
    nonzero_users: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int32))
    nonzero_values: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def value(self) -> float:
        return self.lead["all"].value or 0.0

    def lead_values(self, users: int) -> np.ndarray:
        values = np.zeros(users)
        values[self.nonzero_users] = self.nonzero_values
        return values


@contextmanager
def find_entries(
    paths: Sequence[Path], zip_encoding: str | None = None
) -> Iterator[tuple[list[SubmissionFile], list[str]]]:
    """The submissions in these paths, and notices about skipped files and unreadable names."""
    entries: list[SubmissionFile] = []
    notices: list[str] = []
    with ExitStack() as archives:
        for path in dict.fromkeys(paths):
            inside = _in_folder(path) if path.is_dir() else []
            if path.is_file() and path.suffix.lower() == ".zip":
                inside = _in_zip(path, zip_encoding, archives, notices)
            tables = [each for each in inside if each.is_table]
            if path.is_dir() and not tables:
                raise KionError(f"{path} holds no file that ends in {', '.join(TABLE_SUFFIXES)}.")
            entries += tables or [SubmissionFile(_readable(path), path)]
            if tables:
                skipped = (each.name for each in inside if not each.is_table)
                notices += [f"Skipped {name}: not a table." for name in skipped]
        yield entries, notices


def _in_folder(folder: Path) -> list[SubmissionFile]:
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    kept = (file for file in files if not is_metadata(str(file.relative_to(folder))))
    return [SubmissionFile(_readable(file), file) for file in kept]


def _in_zip(
    path: Path, encoding: str | None, archives: ExitStack, notices: list[str]
) -> list[SubmissionFile]:
    """The files of a zip of many. Any other zip is one submission, and gives an empty list."""
    notice = None
    try:
        with refusing_damage():
            try:
                # macOS writes UTF-8 names, and does not set the flag that says so.
                archive = zipfile.ZipFile(path, metadata_encoding=encoding or "utf-8")
            except UnicodeError:
                archive = zipfile.ZipFile(path)
                notice = (
                    f"The file names in {_readable(path)} are not {encoding or 'UTF-8'}, so they "
                    "may look wrong. Give their encoding, such as --zip-encoding cp866 for a zip "
                    "from Russian Windows."
                )
            members = zip_members(archives.enter_context(archive))
    except (KionError, OSError):
        return []
    if len(members) < 2:
        return []
    notices += [notice] if notice else []
    files = [SubmissionFile(_readable(f"{path}/{m.filename}"), (archive, m)) for m in members]
    return sorted(files, key=lambda file: file.name)


def _readable(path: Path | str) -> str:
    # macOS stores a letter such as й as two characters, which no class list would match.
    return unicodedata.normalize("NFC", str(path).encode(errors="replace").decode())


def score_entries(
    evaluator: Evaluator,
    entries: Sequence[SubmissionFile],
    board: str,
    lenient: bool = False,
    beyond_accuracy: "BeyondAccuracy | None" = None,
) -> list[Result]:
    """A result for each entry, in order. The two best keep their `submission`, for a report."""
    results: list[Result] = []
    best: list[int] = []
    with progress("Scoring", len(entries)) as advance:
        for position, entry in enumerate(entries):
            results.append(_score_entry(evaluator, entry, board, lenient, beyond_accuracy))
            if results[position].error is None:
                best = sorted([*best, position], key=lambda each: -results[each].value)
            if len(best) > 2:
                third = best.pop()
                results[third] = replace(results[third], submission=None)
            advance(1)
    return results


def _score_entry(
    evaluator: Evaluator,
    entry: SubmissionFile,
    board: str,
    lenient: bool,
    beyond_accuracy: "BeyondAccuracy | None",
) -> Result:
    try:
        with entry.path(evaluator.checker.reader.limits) as path:
            submission = evaluator.check(path, lenient)
    except KionError as error:
        return Result(entry.name, error=str(error))
    except OSError as error:
        return Result(entry.name, error=f"Cannot read it: {error.strerror or error}.")
    scores = evaluator.score(submission)
    if beyond_accuracy is not None:
        scores = {name: beyond_accuracy.added_to(scores[name], submission, name) for name in scores}
    estimate, groups = evaluator.estimate(submission, board), evaluator.board_labels(board).groups
    # Ranks follow the exact values in `scores`. An estimate's sum can differ in its last bit.
    metric = evaluator.manifest.metric_label
    lead = {
        group: replace(estimate.among(members).summary(), value=scores[board][group][metric])
        for group, members in groups.items()
    }
    values = estimate.per_user
    nonzero = np.flatnonzero(values).astype(np.int32)
    return Result(
        entry.name,
        scores=scores,
        notices=submission.notices,
        fingerprint=submission.fingerprint,
        lead=lead,
        submission=submission,
        nonzero_users=nonzero,
        nonzero_values=values[nonzero],
    )


def ranking(evaluator: Evaluator, results: Sequence[Result], board: str) -> pl.DataFrame:
    """A row for each file, best first and refused last, ending in every metric of every board."""
    users = evaluator.board_users[board]
    scored = sorted((each for each in results if each.error is None), key=lambda each: -each.value)
    best = scored[0].lead_values(users) if scored else np.empty(0)
    ranks: dict[float, int] = {}
    names: dict[str, list[str]] = {}
    for result in scored:
        names.setdefault(result.fingerprint, []).append(result.name)
    rows: list[dict[str, object]] = []
    for position, result in enumerate(scored, start=1):
        identical = (name for name in names[result.fingerprint] if name != result.name)
        rows.append(
            {
                "rank": ranks.setdefault(result.value, position),
                "file": result.name,
                "score": result.value,
                "low": result.lead["all"].low,
                "high": result.lead["all"].high,
                "hot": result.lead["hot"].value,
                "cold": result.lead["cold"].value,
                **_difference(result.lead_values(users), best),
                "same_as": next(identical, None),
                "notices": " ".join(result.notices) or None,
                **_flat(result.scores),
            }
        )
    rows += [{"file": each.name, "error": each.error} for each in results if each.error is not None]
    metrics = dict.fromkeys(_flat(scored[0].scores) if scored else (), pl.Float64)
    return pl.DataFrame(rows, schema=_COLUMNS | metrics)


def _difference(values: np.ndarray, best: np.ndarray) -> dict[str, float]:
    """The paired difference from the best file. One user is too few for an interval or a test."""
    test = paired(values, best)
    if len(values) < 2:
        return {"difference": test.mean}
    return {
        "difference": test.mean,
        "difference_low": max(-1.0, test.low),
        "difference_high": min(1.0, test.high),
        "p_value": test.p_value,
    }


def _flat(scores: dict[str, Groups]) -> dict[str, float | None]:
    return {
        f"{board} {group} {metric}": value
        for board, groups in scores.items()
        for group, metrics in groups.items()
        for metric, value in metrics.items()
    }
