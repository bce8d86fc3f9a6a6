"""Reading what the organiser typed to give someone a later deadline."""

from datetime import datetime

from sqlalchemy.orm import Session

from kion_kit.errors import KionError
from kion_server.accounts import accounts, people, teams
from kion_server.contest import Contest, State
from kion_server.messages.errors import NotFound
from kion_server.policy.settings import parse_instant
from kion_server.storage.schema import Account, Team


def typed_deadline(text: str, state: State) -> datetime | None:
    if not text.strip():
        return None
    try:
        deadline = parse_instant(text)
    except ValueError as error:
        raise KionError(f"The new deadline cannot be read: {error}.") from error
    if state.settings.deadline is None:
        raise KionError("This contest has no deadline, so there is none to extend.")
    if deadline <= state.settings.deadline:
        usual = state.settings.as_typed()["deadline"]
        raise KionError(f"An extension must come after the contest's deadline, {usual}.")
    return deadline


def team_meant_by(contest: Contest, session: Session, who: str) -> Team:
    """The team of this name, or else that of this account or of this person on the roster."""
    if team := teams.find(session, who):
        return team
    with contest.course_session(session) as shared:
        account = accounts.find(shared, who)
        if account is None and (person := people.find(shared, who)):
            if person.account_id is None:
                raise KionError(f"{who} has no account yet. Extend their deadline once they join.")
            account = shared.get_one(Account, person.account_id)
        if account is None or account.organiser:
            raise NotFound(f"There is no team, participant or person on the roster named {who!r}.")
        return teams.team_of(session, teams.enrol(session, account))
