"""A team's entries once they are made: its quota, notes and finals."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server import rules, teams
from kion_server.contest import Contest, State
from kion_server.errors import NotFound
from kion_server.rules import Phase
from kion_server.schema import Account, Entry, Team
from kion_server.text import MAX_NOTE, limited


def quota_of(session: Session, state: State, team: Team, now: datetime) -> rules.Quota:
    sandbox = state.phase(now) is Phase.REVEALED
    attempts = teams.attempts(session, team)
    return rules.quota(attempts, team.extra_attempts, state.settings, now, sandbox)


def of_team(session: Session, team: Team) -> list[Entry]:
    newest_first = select(Entry).filter_by(team_id=team.id).order_by(Entry.id.desc())
    return list(session.scalars(newest_first))


def own(session: Session, account: Account, entry_id: int) -> Entry:
    """An entry of this account's team; the organiser's reach is every entry."""
    entry = session.get(Entry, entry_id)
    if entry and (account.organiser or entry.team_id == teams.team_of(session, account).id):
        return entry
    raise NotFound("Your team has no such entry.")


def set_note(contest: Contest, account: Account, entry_id: int, note: str) -> None:
    with contest.database.write() as session:
        own(session, account, entry_id).note = limited(note, "A note", MAX_NOTE)


def pick_finals(contest: Contest, account: Account, entry_ids: set[int]) -> None:
    if len(entry_ids) > rules.FINALS:
        raise KionError(f"Pick at most {rules.FINALS} finals.")
    with contest.database.write() as session:
        entries = of_team(session, teams.changeable_team(contest, session, account))
        if unknown := entry_ids - {entry.id for entry in entries if not entry.void}:
            raise KionError(f"Entry {min(unknown)} is void or not your team's.")
        for entry in entries:
            entry.picked = entry.id in entry_ids
