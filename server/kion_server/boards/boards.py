"""The public, sandbox and private boards, derived from the entries."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from kion_kit.support.translation import _
from kion_server.contest import Contest, State
from kion_server.entries import finals
from kion_server.messages.errors import Forbidden
from kion_server.policy import rules
from kion_server.policy.rules import Scored
from kion_server.storage.schema import Entry, Revision, Team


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
    """A test or an interval is null where it needs a file that the server no longer has."""

    rank_change: int | None = Field(description="Places gained since the public board.")
    hot: float | None
    cold: float | None
    low: float | None = Field(default=None, description="With `high`, the score's 95% interval.")
    high: float | None = None
    tied_with_above: bool | None = Field(
        default=False, description="A paired test cannot tell it from the team above."
    )
    tied_with_winner: bool | None = Field(
        default=None, description="A paired test cannot tell it from the winner."
    )
    tied_with_rank: int | None = Field(
        default=None, description="The winner or its group's leader, if it cannot be told from it."
    )
    behind_rank: int | None = Field(
        default=None, description="If it starts a group: a rank that it is significantly behind."
    )


class Board(BaseModel):
    board: BoardName
    metric: str
    decimals: int
    simulated: bool
    revision: int | None = Field(None, description="Of the private board; 1 is the reveal.")
    rows: list[FinalRow] | list[Row]


def _on_board(sandbox: bool, *columns: Any) -> Select:
    disqualified = select(Team.id).where(Team.disqualified)
    return select(*columns).where(
        Entry.sandbox == sandbox, ~Entry.void, ~Entry.outdated, Entry.team_id.not_in(disqualified)
    )


def _standing(name: BoardName) -> Select:
    """The entries that stand on a board, with their exact scores."""
    score = Entry.public_score if name is BoardName.PUBLIC else Entry.private_score
    columns = Entry.id, Entry.team_id, Entry.received_at, score.label("score")
    return _on_board(name is BoardName.SANDBOX, *columns)


def _ranked(
    session: Session, name: BoardName, candidates: Iterable[Scored], decimals: int | None = None
) -> list[Row]:
    """A row for each team's best candidate. Scores are rounded only after they are ranked."""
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
            score=score if decimals is None else round(score, decimals),
            entry_id=entry_id,
            received_at=received_at,
            **teams[team_id],
        )
        for entry_id, team_id, received_at, score in best
    ]


def _best_rows(session: Session, name: BoardName, decimals: int | None) -> list[Row]:
    """The public or the sandbox board."""
    # Every upload rebuilds this, so only the entries with their team's best score are read.
    standing, rivals = _standing(name).subquery(), _standing(name).subquery()
    tops = select(rivals.c.team_id, func.max(rivals.c.score).label("top"))
    top = tops.group_by(rivals.c.team_id).subquery()
    is_best = (standing.c.team_id == top.c.team_id) & (standing.c.score == top.c.top)
    found = session.connection().execute(select(standing).join(top, is_best))
    return _ranked(session, name, (Scored(*row) for row in found), decimals)


def private_rows(session: Session, state: State) -> tuple[list[Row], dict[int, int | None]]:
    """The private board as the entries and the picks stand now, and the public ranks by team."""
    query = _on_board(False, *finals.COLUMNS, Entry.private_score)
    eligible = session.connection().execute(query).all()
    chosen = finals.among(eligible, state)
    private = (
        Scored(e.id, e.team_id, e.received_at, e.private_score) for e in eligible if e.id in chosen
    )
    public = _ranked(session, BoardName.PUBLIC, finals.public_scores(eligible, state))
    return _ranked(session, BoardName.PRIVATE, private), {row.team_id: row.rank for row in public}


def history(contest: Contest, board: Board, team_ids: list[int]) -> list[Scored]:
    """These teams' entries, and all that could have led the teams on this board in their day."""
    baselines = select(Team.id).where(Team.baseline)
    standing = _standing(board.board).where(Entry.team_id.not_in(baselines)).subquery()
    so_far = func.max(standing.c.score).over(order_by=standing.c.received_at, rows=(None, 0))
    timeline = select(standing, so_far.label("so_far")).subquery()
    *columns, best_so_far = timeline.c
    wanted = (timeline.c.score == best_so_far) | timeline.c.team_id.in_(team_ids)
    with contest.database.read() as session:
        found = session.connection().execute(select(*columns).where(wanted))
        return [
            Scored(id_, team, at, round(exact, board.decimals)) for id_, team, at, exact in found
        ]


def last_revision(session: Session) -> Revision | None:
    return session.scalar(select(Revision).order_by(Revision.number.desc()).limit(1))


def derive(contest: Contest, name: BoardName, rounded: bool = False) -> Board:
    """Any board, whatever the phase. Participants get theirs from `published`."""
    with contest.database.read() as session:
        state = State.read(session)
        revision = None
        rows: list[FinalRow] | list[Row]
        if name is not BoardName.PRIVATE:
            rows = _best_rows(session, name, state.settings.decimals if rounded else None)
        elif revision := last_revision(session):
            rows = [FinalRow.model_validate(row) for row in revision.rows]
        else:
            rows = private_rows(session, state)[0]
    return Board(
        board=name,
        metric=state.scoring.metric,
        decimals=state.settings.decimals,
        simulated=contest.manifest.simulated,
        revision=revision.number if revision else None,
        rows=rows,
    )


def published(contest: Contest, state: State, name: BoardName) -> Board:
    if name is not BoardName.PUBLIC and state.revealed_at is None:
        raise Forbidden(_("This board opens when the results are revealed."))
    return state.cached(name, lambda: derive(contest, name, rounded=True))


def at_revision(contest: Contest, state: State, number: int) -> Board:
    """The private board as this revision, which must exist, had it."""
    latest = published(contest, state, BoardName.PRIVATE)

    def read() -> Board:
        with contest.database.read() as session:
            stored = session.scalars(select(Revision.rows).filter_by(number=number)).one()
        rows = [FinalRow.model_validate(row) for row in stored]
        return latest.model_copy(update={"revision": number, "rows": rows})

    return state.cached(("revision", number), read)
