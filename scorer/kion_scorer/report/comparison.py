"""The sections that show on which users two submissions, A and B, differ."""

import numpy as np
import polars as pl

from kion_kit.report.page import Section
from kion_scorer.intervals import ROUNDING_ERROR, count_users
from kion_scorer.report.board import ReportedBoard, ScoredLists
from kion_scorer.report.scores import SEGMENTS, history_length_plot
from kion_scorer.significance import format_p_value, paired

_SIGNIFICANCE_LEVEL = 0.05


def outcomes(a: ScoredLists, b: ScoredLists) -> np.ndarray:
    """For each user, 1 where A has the higher score, -1 where B has, and 0 for a tie."""
    differences = a.lead.user_scores - b.lead.user_scores
    return np.sign(differences) * (np.abs(differences) > ROUNDING_ERROR)


def summary(
    board: ReportedBoard, names: list[str], a: ScoredLists, b: ScoredLists, introduction: str
) -> Section:
    table = {
        "submission": [f"{letter}: {name}" for letter, name in zip("AB", names, strict=True)],
        board.metric: [a.lead.value, b.lead.value],
        "95% interval": [a.lead.interval(), b.lead.interval()],
    }
    return Section("Summary", introduction, pl.DataFrame(table), _conclusion(a, b))


def _conclusion(a: ScoredLists, b: ScoredLists) -> str:
    differing = int(np.count_nonzero(outcomes(a, b)))
    if not differing:
        return "Every user has the same score with A as with B."
    test = paired(a.lead.per_user, b.lead.per_user)
    if test.p_value < _SIGNIFICANCE_LEVEL:
        conclusion = f"{'A' if test.mean > 0 else 'B'} is significantly better"
    else:
        conclusion = "The difference is not significant, so it may be due to chance"
    return (
        f"The scores differ for {count_users(differing)}. "
        f"{conclusion} (paired t-test, p-value {format_p_value(test.p_value)})."
    )


def by_segment(board: ReportedBoard, a: ScoredLists, b: ScoredLists) -> list[Section]:
    differences, counts, all_outcomes = [], [], outcomes(a, b)
    for name, members in board.segments().items():
        of_a, of_b = a.lead.among(members), b.lead.among(members)
        test = paired(of_a.per_user, of_b.per_user)
        low, high = np.clip([test.low, test.high], -1, 1)
        can_test = of_a.users > 1
        differences.append(
            {
                "segment": name,
                "users": of_a.users,
                "A": of_a.value,
                "B": of_b.value,
                "A minus B": f"{test.mean:+.4f}",
                "95% interval": f"{low:+.4f} to {high:+.4f}" if can_test else "-",
                "p-value": format_p_value(test.p_value) if can_test else "-",
            }
        )
        wins, ties, losses = (int((all_outcomes[members] == each).sum()) for each in (1, 0, -1))
        counts.append({"segment": name, "A wins": wins, "ties": ties, "B wins": losses})
    return [
        Section(
            "Scores by segment",
            SEGMENTS,
            history_length_plot(board, {"A": a.lead, "B": b.lead}),
            pl.DataFrame(differences),
            "The interval is that of the difference. If it includes 0, the difference may be due "
            "to chance. With many segments, one small p-value can also appear by chance.",
        ),
        Section(
            "Wins, ties and losses",
            f"A wins a user if that user's {board.metric} is higher with A than with B. "
            "A user with no hit in either list is a tie.",
            pl.DataFrame(counts),
        ),
    ]
