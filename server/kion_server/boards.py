"""The public, sandbox and private boards, derived from the entries."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from kion_server import rules
from kion_server.contest import Contest, Scoring, State
from kion_server.errors import Forbidden
from kion_server.rules import Scored
from kion_server.schema import Entry, Revision, Team

FINAL_DECIMALS = 6
"""Final ranks follow exact scores; this is only how many decimals are printed."""


class BoardName(StrEnum):
    PUBLIC = "public"
    PRIVATE = "private"
    SANDBOX = "sandbox"


class Row(BaseModel):
    rank: int | None = Field(description="Null for a baseline, which takes no team's place.")
    team_id: int
    team: str
    baseline: bool
    score: float
    entry_id: int
    received_at: datetime
    entries: int


class FinalRow(Row):
    rank_change: int | None = Field(description="Places gained since the public board.")
    hot: float | None
    cold: float | None
    low: float = Field(description="With `high`, the score's 95% interval.")
    high: float
    tied_with_above: bool = Field(description="A paired test cannot tell it from the team above.")


class Board(BaseModel):
    board: BoardName
    metric: str
    decimals: int
    simulated: bool
    revision: int | None = Field(None, description="Of the private board; 1 is the reveal.")
    rows: list[FinalRow] | list[Row]


def shown_decimals(scoring: Scoring, name: BoardName) -> int:
    if name is BoardName.PRIVATE:
        return FINAL_DECIMALS
    return scoring.decimals["public" if name is BoardName.PUBLIC else "private"]


def _standing(name: BoardName) -> Select:
    """The entries that stand on a board, with their exact scores."""
    score = Entry.public_score if name is BoardName.PUBLIC else Entry.private_score
    disqualified = select(Team.id).where(Team.disqualified)
    return select(Entry.id, Entry.team_id, Entry.received_at, score.label("score")).where(
        Entry.sandbox == (name is BoardName.SANDBOX),
        ~Entry.void,
        Entry.team_id.not_in(disqualified),
    )


def _scored(session: Session, scoring: Scoring, name: BoardName, query: Select) -> list[Scored]:
    """With the score by which this board ranks."""
    found = session.connection().execute(query)
    if name is BoardName.PRIVATE:
        return [Scored(*row) for row in found]
    places = shown_decimals(scoring, name)
    return [Scored(id_, team, at, round(exact, places)) for id_, team, at, exact in found]


def _ranked(session: Session, name: BoardName, candidates: Iterable[Scored]) -> list[Row]:
    """A row for each team's best candidate."""
    standing = _standing(name).subquery()
    sent = select(func.count()).where(standing.c.team_id == Team.id).scalar_subquery()
    found = session.connection().execute(select(Team.id, Team.name, Team.baseline, sent))
    teams = {id_: {"team": team, "baseline": flag, "entries": n} for id_, team, flag, n in found}
    best = rules.standings(candidates)
    ranks = rules.ranks(best, {id_ for id_, team in teams.items() if team["baseline"]})
    return [
        Row(
            rank=ranks.get(team_id),
            team_id=team_id,
            score=score,
            entry_id=entry_id,
            received_at=received_at,
            **teams[team_id],
        )
        for entry_id, team_id, received_at, score in best
    ]


def best_rows(session: Session, scoring: Scoring, name: BoardName) -> list[Row]:
    """The public or the sandbox board."""
    # Every upload rebuilds this, so only entries that could round to their team's best are read.
    standing, rivals = _standing(name).subquery(), _standing(name).subquery()
    tops = select(rivals.c.team_id, func.max(rivals.c.score).label("top"))
    top = tops.group_by(rivals.c.team_id).subquery()
    reach = 2 * 10.0 ** -shown_decimals(scoring, name)
    near = (standing.c.team_id == top.c.team_id) & (standing.c.score >= top.c.top - reach)
    query = select(standing).join(top, near)
    return _ranked(session, name, _scored(session, scoring, name, query))


def private_rows(session: Session, scoring: Scoring) -> list[Row]:
    """The private board as the entries and the picks stand now."""
    public, private = (
        _scored(session, scoring, name, _standing(name))
        for name in (BoardName.PUBLIC, BoardName.PRIVATE)
    )
    picked = set(session.scalars(select(Entry.id).where(Entry.picked)))
    by_team = defaultdict(list)
    for entry in public:
        by_team[entry.team_id].append(entry)
    finals = {id_ for entries in by_team.values() for id_ in rules.finals(entries, picked)}
    return _ranked(session, BoardName.PRIVATE, (entry for entry in private if entry.id in finals))


def history(contest: Contest, board: Board, team_ids: list[int]) -> list[Scored]:
    """These teams' entries, and all that could have led the teams on this board in their day."""
    baselines = select(Team.id).where(Team.baseline)
    standing = _standing(board.board).where(Entry.team_id.not_in(baselines)).subquery()
    so_far = func.max(standing.c.score).over(order_by=standing.c.received_at, rows=(None, 0))
    timeline = select(standing, so_far.label("so_far")).subquery()
    *columns, best_so_far = timeline.c
    wanted = (timeline.c.score == best_so_far) | timeline.c.team_id.in_(team_ids)
    with contest.database.read() as session:
        query = select(*columns).where(wanted)
        return _scored(session, State.read(session).scoring, board.board, query)


def last_revision(session: Session) -> Revision | None:
    return session.scalar(select(Revision).order_by(Revision.number.desc()).limit(1))


def derive(contest: Contest, name: BoardName) -> Board:
    """Any board, whatever the phase. Participants get theirs from `published`."""
    with contest.database.read() as session:
        scoring = State.read(session).scoring
        revision = None
        rows: list[FinalRow] | list[Row]
        if name is not BoardName.PRIVATE:
            rows = best_rows(session, scoring, name)
        elif revision := last_revision(session):
            rows = [FinalRow.model_validate(row) for row in revision.rows]
        else:
            rows = private_rows(session, scoring)
    return Board(
        board=name,
        metric=scoring.metric,
        decimals=shown_decimals(scoring, name),
        simulated=contest.manifest.simulated,
        revision=revision.number if revision else None,
        rows=rows,
    )


def published(contest: Contest, state: State, name: BoardName) -> Board:
    if name is not BoardName.PUBLIC and state.revealed_at is None:
        raise Forbidden(f"The {name} board opens when the results are revealed.")
    return state.cached(name, lambda: derive(contest, name))
