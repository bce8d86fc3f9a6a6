"""Best scores over time, as step lines in a box of 100 by 100."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from kion_server import rules
from kion_server.boards import Board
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


def best_over_time(board: Board, history: list[Scored]) -> Chart | None:
    """The leading teams, the best of all teams, and the best baseline as a level."""
    if not history:
        return None
    baselines = {row.team_id for row in board.rows if row.baseline}
    series = [("Best so far", "best", [e for e in history if e.team_id not in baselines])]
    for row in [row for row in board.rows if not row.baseline][:LEADERS]:
        series.append((row.team, f"s{row.rank}", [e for e in history if e.team_id == row.team_id]))
    steps = [(label, style, rules.records(entries)) for label, style, entries in series if entries]
    start, last = min(e.received_at for e in history), max(e.received_at for e in history)
    # The margin lets the latest score show as a line.
    end = last + max((last - start) / 20, timedelta(seconds=1))
    if level := next((row for row in board.rows if row.baseline), None):
        steps.append((level.team, "level", [Scored(0, 0, start, level.score)]))
    scores = [step.score for _, _, records in steps for step in records]
    margin = max((max(scores) - min(scores)) / 12, 2 * 10**-board.decimals)
    low, high = max(0, min(scores) - margin), max(scores) + margin

    def path(records: list[Scored]) -> str:
        points = [
            (100 * (r.received_at - start) / (end - start), 100 * (high - r.score) / (high - low))
            for r in records
        ]
        moves = "".join(f"H{x:.2f}V{y:.2f}" for x, y in points[1:])
        return f"M{points[0][0]:.2f} {points[0][1]:.2f}{moves}H100"

    lines = [Line(label, style, path(records)) for label, style, records in steps]
    return Chart(lines, start, end, [high - (high - low) * part / 4 for part in range(5)])
