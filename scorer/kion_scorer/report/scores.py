"""The sections about one submission's scores."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from kion_kit.report.page import Section, new_small_figure
from kion_scorer.intervals import Estimate
from kion_scorer.metric_table import metric_table
from kion_scorer.report.board import ReportedBoard, ScoredLists

SEGMENTS = (
    "Hot users have training events, and cold users have none. "
    "A segment such as 2–4 holds the users with that number of training events."
)
_INTERVALS = "A 95% interval shows how much a score could change with another sample of users."
_BEYOND_ACCURACY = (
    "Coverage is the share of all items that are in at least one list.",
    "Novelty is high when few users know the listed items. "
    "A value of 3 means that a typical item is known to 1 user in 2³ = 8.",
    "Diversity is 0 when the items of a list have the same users, and 1 when they share none.",
    "Popularity bias is the mean number of training events of a listed item.",
)


def by_history_length(board: ReportedBoard, lists: ScoredLists, introduction: str) -> Section:
    scores = {name: lists.lead.among(members) for name, members in board.segments().items()}
    table = pl.DataFrame(
        [(name, each.users, each.value, each.interval()) for name, each in scores.items()],
        ["segment", "users", board.metric, "95% interval"],
        orient="row",
    )
    return Section(
        "Score by history length",
        introduction,
        f"{SEGMENTS} {_INTERVALS}",
        history_length_plot(board, {board.metric: lists.lead}),
        table,
    )


def history_length_plot(board: ReportedBoard, series: Mapping[str, Estimate]) -> Figure:
    """A point with its interval for each length of history, and a colour for each series."""
    segments = board.by_history_length()
    places, best = np.arange(len(segments)), 0.0
    figure, axes = new_small_figure(height=2.6)
    for number, (name, estimate) in enumerate(series.items()):
        scores = [estimate.among(members) for members in segments.values()]
        # A single user has no interval. None becomes NaN, which is not drawn.
        values, low, high = np.array([(s.value, s.low, s.high) for s in scores], dtype=float).T
        best = max(best, values.max())
        shift = 0.2 * (number - (len(series) - 1) / 2)
        errors = np.abs([values - low, high - values])
        axes.errorbar(places + shift, values, errors, fmt="os"[number], capsize=3, label=name)
    axes.set_xticks(places, list(segments))
    axes.set_xlim(-0.5, len(places) - 0.5)
    # The wide interval of a tiny segment may leave the plot, so that it does not flatten the rest.
    top = min(axes.get_ylim()[1], 2 * best or 1)
    axes.set(xlabel="events in the user's history", ylabel=board.metric, ylim=(0, top))
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    return figure


def every_metric(
    board: ReportedBoard, lists: ScoredLists, heading: str = "Every metric", explain: bool = True
) -> Section:
    return Section(
        heading,
        "The 95% intervals are in brackets.",
        metric_table(board.labels, lists.means, lists.estimates),
        *(_BEYOND_ACCURACY if explain else ()),
    )
