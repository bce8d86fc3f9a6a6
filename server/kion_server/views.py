"""What a team is told of itself. Private scores pass only through here, and only once revealed."""

from datetime import datetime

from pydantic import BaseModel, Field

from kion_server import entries, rules, teams
from kion_server.boards import FINAL_DECIMALS
from kion_server.contest import Contest, State
from kion_server.schema import Account, Entry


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
    note: str
    notices: list[str]
    sandbox: bool
    void: bool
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


def _entry_view(entry: Entry, state: State, final: bool) -> EntryView:
    def shown(score: float, board: str) -> float:
        if board == "private" and not entry.sandbox:
            return round(score, FINAL_DECIMALS)
        return state.scoring.rounded(score, board)

    private_score = groups = None
    if state.revealed_at:
        private_score = shown(entry.private_score, "private")
        groups = {
            board: {group: score and shown(score, board) for group, score in scores.items()}
            for board, scores in entry.groups.items()
        }
    return EntryView(
        id=entry.id,
        public_score=shown(entry.public_score, "public"),
        private_score=private_score,
        groups=groups,
        received_at=entry.received_at,
        sent_by=entry.sent_by,
        file_name=entry.file_name,
        note=entry.note,
        notices=entry.notices,
        sandbox=entry.sandbox,
        void=entry.void,
        picked=entry.picked,
        final=final,
    )


def own_entries(contest: Contest, account: Account) -> list[EntryView]:
    """Newest first."""
    with contest.database.read() as session:
        state = State.read(session)
        sent = entries.of_team(session, teams.team_of(session, account))
    public = [
        rules.Scored(
            e.id, e.team_id, e.received_at, state.scoring.rounded(e.public_score, "public")
        )
        for e in sent
        if not (e.sandbox or e.void)
    ]
    finals = rules.finals(public, {entry.id for entry in sent if entry.picked})
    return [_entry_view(entry, state, entry.id in finals) for entry in sent]


def own_entry(contest: Contest, account: Account, entry_id: int) -> EntryView:
    return next(view for view in own_entries(contest, account) if view.id == entry_id)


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
