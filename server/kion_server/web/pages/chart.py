"""Best scores over time, as step lines in a box of 100 by 100."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median

from kion_server.boards import boards
from kion_server.boards.boards import Board, BoardName, Row
from kion_server.contest import Contest
from kion_server.policy import rules
from kion_server.policy.rules import Scored

LEADERS = 5
_REACH_BELOW = 2
"""How many times as far below the median score the axis may reach as it does above it."""
_LEAST_REACH = 0.2
"""It may always reach below the median by this share of the highest score."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    """From the top. It is over 100 for a score below the axis."""
    score: float
    received_at: datetime


@dataclass(frozen=True)
class Line:
    row: Row | None
    """The team or the baseline, or None for the best of all teams."""
    points: list[Point]

    @property
    def path(self) -> str:
        first, *rest = self.points
        return f"M{first.x} {first.y}{''.join(f'H{p.x}V{p.y}' for p in rest)}H100"


@dataclass(frozen=True)
class Chart:
    lines: list[Line]
    start: datetime
    end: datetime
    ticks: list[float]
    """From the top of the box to its bottom."""


def _round_ticks(low: float, high: float) -> list[float]:
    """A few multiples of 1, 2 or 5 in some decimal place, from above `high` to below `low`."""
    least = max((high - low) / 4, 0.001)
    unit = 10 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
    return [step * n for n in range(math.floor(high / step) + 1, math.floor(low / step) - 1, -1)]


def _lowest_shown(scores: list[float]) -> float:
    """The axis leaves out scores far below the median, which would flatten all the others."""
    middle, highest = median(scores), max(scores)
    limit = middle - max(_REACH_BELOW * (highest - middle), _LEAST_REACH * highest)
    return min(score for score in scores if score >= limit)


def best_over_time(contest: Contest, board: Board) -> Chart | None:
    """The leading teams, the best of all teams, and the best baseline as a level."""
    leaders = [row for row in board.rows if not row.baseline][:LEADERS]
    if board.board is BoardName.PRIVATE or not leaders:
        return None
    history = boards.history(contest, board, [row.team_id for row in leaders])
    if len(history) < 2:
        return None
    start, last = min(e.received_at for e in history), max(e.received_at for e in history)
    # The margin lets the latest score show as a line.
    end = last + max((last - start) / 20, timedelta(seconds=1))
    series: list[tuple[Row | None, list[Scored]]] = [(None, rules.records(history))]
    for row in leaders:
        if records := rules.records(e for e in history if e.team_id == row.team_id):
            series.append((row, records))
    if baseline := next((row for row in board.rows if row.baseline), None):
        series.append((baseline, [Scored(0, 0, start, baseline.score)]))
    scores = list({step.id: step.score for _, records in series for step in records}.values())
    ticks = _round_ticks(_lowest_shown(scores), max(scores))
    high, low = ticks[0], ticks[-1]

    def point(entry: Scored) -> Point:
        x = 100 * (entry.received_at - start) / (end - start)
        y = 100 * (high - entry.score) / (high - low)
        return Point(round(x, 2), round(y, 2), entry.score, entry.received_at)

    lines = [Line(row, [point(entry) for entry in records]) for row, records in series]
    return Chart(lines, start, end, ticks)
