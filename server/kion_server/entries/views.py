"""What a team is told of itself. Private scores pass only through here, and only once revealed."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from pydantic import BaseModel, Field

from kion_server.accounts import teams
from kion_server.contest import Contest, State
from kion_server.entries import entries, finals
from kion_server.storage.schema import Account, Entry


class EntryView(BaseModel):
    id: int
    public_score: float
    private_score: float | None = Field(description="Null until the reveal.")
    groups: dict[str, dict[str, float | None]] | None = Field(
        description="By board, the scores of hot and cold users. Null until the reveal."
    )
    received_at: datetime
    sent_by: str
    file_name: str
    has_file: bool = Field(description="False once the file is pruned or lost.")
    note: str
    notices: list[str]
    sandbox: bool
    void: bool
    outdated: bool = Field(description="Off the boards: it had no file when the labels changed.")
    picked: bool
    final: bool = Field(description="Counts on the private board, picked or by its public score.")


class TeamView(BaseModel):
    id: int
    name: str
    members: list[str]
    join_code: str
    disqualified: bool
    attempts_left: int | None = Field(description="Null for a baseline, which has no quota.")
    total_left: int | None = Field(description="Null where there is no total quota.")
    resets_at: datetime


def _entry_view(contest: Contest, entry: Entry, state: State, final: bool) -> EntryView:
    decimals = state.settings.decimals
    private_score = groups = None
    if state.revealed_at:
        private_score = round(entry.private_score, decimals)
        groups = {
            board: {group: score and round(score, decimals) for group, score in scores.items()}
            for board, scores in entry.groups.items()
        }
    return EntryView(
        id=entry.id,
        public_score=round(entry.public_score, decimals),
        private_score=private_score,
        groups=groups,
        received_at=entry.received_at,
        sent_by=entry.sent_by,
        file_name=entry.file_name,
        has_file=contest.file_of(entry).is_file(),
        note=entry.note,
        notices=entry.notices,
        sandbox=entry.sandbox,
        void=entry.void,
        outdated=entry.outdated,
        picked=entry.picked,
        final=final,
    )


def _own_views(contest: Contest, account: Account) -> dict[int, Callable[[], EntryView]]:
    with contest.database.read() as session:
        state = State.read(session)
        sent = entries.of_team(session, teams.team_of(session, account))
    chosen = finals.among([entry for entry in sent if entry.eligible], state)
    return {e.id: partial(_entry_view, contest, e, state, e.id in chosen) for e in sent}


def own_entries(contest: Contest, account: Account) -> list[EntryView]:
    """Newest first."""
    return [build() for build in _own_views(contest, account).values()]


def own_entry(contest: Contest, account: Account, entry_id: int) -> EntryView:
    return _own_views(contest, account)[entry_id]()


def own_team(contest: Contest, state: State, account: Account) -> TeamView:
    with contest.database.read() as session:
        team = teams.team_of(session, account)
        quota = entries.quota_of(session, state, team, contest.now())
        return TeamView(
            id=team.id,
            name=team.name,
            members=teams.members(session, team),
            join_code=team.join_code,
            disqualified=team.disqualified,
            attempts_left=None if team.baseline else quota.left,
            total_left=quota.total_left,
            resets_at=quota.resets_at,
        )
