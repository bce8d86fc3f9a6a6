"""One HTML page about one submission's scores, or about how two submissions differ."""

from collections.abc import Mapping
from pathlib import Path

from kion_kit.errors import KionError
from kion_kit.release import Release
from kion_kit.report.page import render
from kion_kit.support.files import staged
from kion_scorer.evaluation import Evaluator, Predictions
from kion_scorer.intervals import count_users
from kion_scorer.report import comparison, examples, scores
from kion_scorer.report.board import ReportedBoard

__all__ = ["write_report"]


def write_report(
    evaluator: Evaluator,
    release: Release,
    submissions: Mapping[str, Predictions],
    out: str | Path,
    board: str = "public",
) -> None:
    """Write the page for one or two named submissions. It shows nothing of any other board.

    `release` holds the training events that the submissions were made from.
    """
    if len(submissions) not in (1, 2):
        raise KionError(f"A report is about one or two submissions, not {len(submissions)}.")
    reported = ReportedBoard(evaluator, release, board)
    scored = [reported.score(predictions) for predictions in submissions.values()]
    about = (
        f"These are the scores on the {board} board, which has "
        f"{count_users(reported.users.height)}. The example users below show some of its labels, "
        "so give this page only to people who may see them."
    )
    if len(scored) == 1:
        sections = [
            scores.by_history_length(reported, scored[0], about),
            scores.every_metric(reported, scored[0]),
            examples.one_user_for_each_length(reported, scored[0]),
        ]
    else:
        a, b = scored
        sections = [
            comparison.summary(reported, list(submissions), a, b, about),
            *comparison.by_segment(reported, a, b),
            scores.every_metric(reported, a, "Every metric of A"),
            scores.every_metric(reported, b, "Every metric of B", explain=False),
            *examples.largest_differences(reported, a, b),
        ]
    manifest = evaluator.manifest
    page = render(f"{' and '.join(submissions)} on {manifest.name}", sections, manifest.simulated)
    with staged(Path(out)) as draft:
        draft.touch(mode=0o600)  # As with the file of labels, only its owner may read it.
        draft.write_text(page, encoding="utf-8")
