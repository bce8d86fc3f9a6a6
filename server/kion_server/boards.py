"""The public, sandbox and private boards, derived from the entries."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field
from sqlalchemy import select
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


def counted(session: Session, scoring: Scoring, name: BoardName) -> list[Scored]:
    """The entries that stand, with the score by which this board ranks them."""
    score = Entry.public_score if name is BoardName.PUBLIC else Entry.private_score
    found = session.connection().execute(
        select(Entry.id, Entry.team_id, Entry.received_at, score)
        .join(Team)
        .where(Entry.sandbox == (name is BoardName.SANDBOX), ~Entry.void, ~Team.disqualified)
    )
    if name is BoardName.PRIVATE:
        return [Scored(*row) for row in found]
    places = shown_decimals(scoring, name)
    return [Scored(id_, team, at, round(exact, places)) for id_, team, at, exact in found]


def shown_decimals(scoring: Scoring, name: BoardName) -> int:
    if name is BoardName.PRIVATE:
        return FINAL_DECIMALS
    return scoring.decimals["public" if name is BoardName.PUBLIC else "private"]


def ranked(session: Session, candidates: Iterable[Scored], sent: list[Scored]) -> list[Row]:
    """A row for each team's best candidate; `sent` gives the number of its entries."""
    teams = {team.id: team for team in session.execute(select(Team.id, Team.name, Team.baseline))}
    best = rules.standings(candidates)
    ranks = rules.ranks(best, {team.id for team in teams.values() if team.baseline})
    counts = Counter(entry.team_id for entry in sent)
    return [
        Row(
            rank=ranks.get(entry.team_id),
            team_id=entry.team_id,
            team=teams[entry.team_id].name,
            baseline=teams[entry.team_id].baseline,
            score=entry.score,
            entry_id=entry.id,
            received_at=entry.received_at,
            entries=counts[entry.team_id],
        )
        for entry in best
    ]


def private_rows(session: Session, scoring: Scoring) -> list[Row]:
    """The private board as the entries and the picks stand now."""
    picked = set(session.scalars(select(Entry.id).where(Entry.picked)))
    by_team = defaultdict(list)
    for entry in counted(session, scoring, BoardName.PUBLIC):
        by_team[entry.team_id].append(entry)
    finals = {id_ for entries in by_team.values() for id_ in rules.finals(entries, picked)}
    private = counted(session, scoring, BoardName.PRIVATE)
    return ranked(session, (entry for entry in private if entry.id in finals), private)


def last_revision(session: Session) -> Revision | None:
    return session.scalar(select(Revision).order_by(Revision.number.desc()).limit(1))


def derive(contest: Contest, name: BoardName) -> tuple[Board, list[Scored]]:
    """Any board, with the entries behind its history. Not for participants: see `published`."""
    with contest.database.read() as session:
        scoring = State.read(session).scoring
        history, revision = [], None
        rows: list[FinalRow] | list[Row]
        if name is not BoardName.PRIVATE:
            history = counted(session, scoring, name)
            rows = ranked(session, history, history)
        elif revision := last_revision(session):
            rows = [FinalRow.model_validate(row) for row in revision.rows]
        else:
            rows = private_rows(session, scoring)
    board = Board(
        board=name,
        metric=scoring.metric,
        decimals=shown_decimals(scoring, name),
        simulated=contest.manifest.simulated,
        revision=revision.number if revision else None,
        rows=rows,
    )
    return board, history


def published(contest: Contest, state: State, name: BoardName) -> tuple[Board, list[Scored]]:
    if name is not BoardName.PUBLIC and state.revealed_at is None:
        raise Forbidden(f"The {name} board opens when the results are revealed.")
    return state.cached(name, lambda: derive(contest, name))
