"""A team's entries once they are made: its quota and its notes."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from kion_kit.support.translation import _
from kion_server.accounts import teams
from kion_server.contest import Contest, State
from kion_server.messages.errors import NotFound
from kion_server.messages.outcomes import Outcome
from kion_server.messages.text import MAX_NOTE, limited
from kion_server.policy import rules
from kion_server.policy.rules import Phase
from kion_server.storage.schema import Account, Entry, Team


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
    raise NotFound(_("Your team has no such entry."))


def set_note(contest: Contest, account: Account, entry_id: int, note: str) -> Outcome:
    note = limited(note, _("A note"), MAX_NOTE)
    with contest.database.write() as session:
        entry = own(session, account, entry_id)
        if entry.note == note:
            return Outcome.unchanged(
                _("Entry %(entry_id)s has this note already.", entry_id=entry_id)
            )
        entry.note = note
    return Outcome(_("The note of entry %(entry_id)s is saved.", entry_id=entry_id))
