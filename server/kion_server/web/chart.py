"""Best scores over time, as step lines in a box of 100 by 100."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from kion_server import rules
from kion_server.boards import boards
from kion_server.boards.boards import Board, BoardName
from kion_server.contest import Contest
from kion_server.rules import Scored

LEADERS = 5


@dataclass(frozen=True)
class Line:
    label: str
    style: str
    path: str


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


def best_over_time(contest: Contest, board: Board) -> Chart | None:
    """The leading teams, the best of all teams, and the best baseline as a level."""
    leaders = [row for row in board.rows if not row.baseline][:LEADERS]
    if board.board is BoardName.PRIVATE or not leaders:
        return None
    history = boards.history(contest, board, [row.team_id for row in leaders])
    series = [("Best so far", "best", history)]
    for row in leaders:
        series.append((row.team, f"s{row.rank}", [e for e in history if e.team_id == row.team_id]))
    steps = [(label, style, rules.records(entries)) for label, style, entries in series if entries]
    if len(history) < 2:
        return None
    start, last = min(e.received_at for e in history), max(e.received_at for e in history)
    # The margin lets the latest score show as a line.
    end = last + max((last - start) / 20, timedelta(seconds=1))
    if level := next((row for row in board.rows if row.baseline), None):
        steps.append((level.team, "level", [Scored(0, 0, start, level.score)]))
    scores = [step.score for _, _, records in steps for step in records]
    ticks = _round_ticks(min(scores), max(scores))
    high, low = ticks[0], ticks[-1]

    def path(records: list[Scored]) -> str:
        points = [
            (100 * (r.received_at - start) / (end - start), 100 * (high - r.score) / (high - low))
            for r in records
        ]
        moves = "".join(f"H{x:.2f}V{y:.2f}" for x, y in points[1:])
        return f"M{points[0][0]:.2f} {points[0][1]:.2f}{moves}H100"

    lines = [Line(label, style, path(records)) for label, style, records in steps]
    return Chart(lines, start, end, ticks)
